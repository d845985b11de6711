"""SmolLM2 through the `openai` package: speculation, batching and the cache change nothing but the speed."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import pydantic
import pytest
from conftest import replies, serve

# The package marks text completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

PASSAGE = (
    "The ferry leaves the north pier at seven, calls at two islands, waits for the mail van, and is back before the "
    "tide turns, unless fog keeps it in the harbour, in which case the post goes round by the long coast road."
)
TIDE = {
    "type": "function",
    "function": {
        "name": "tide_time",
        "description": "The next high tide.",
        "parameters": {
            "type": "object",
            "properties": {"port": {"enum": ["Brest", "Dover"]}, "tomorrow": {"type": "boolean"}},
            "required": ["port"],
            "additionalProperties": False,
        },
    },
}
PLAIN = {"speculative": False}


@pytest.fixture(scope="module")
def client(smol_server):
    return smol_server.openai()


def user(text):
    return [{"role": "user", "content": text}]


def ask(client, messages, extra_body=None, **options):
    options = {"temperature": 0, "max_tokens": 16, **options}
    return client.chat.completions.create(model="any", messages=messages, extra_body=extra_body, **options)


def complete(client, prompt, extra_body=None, **options):
    return client.completions.create(model="any", prompt=prompt, temperature=0, extra_body=extra_body, **options)


def outcome(reply):
    choice = reply.choices[0]
    calls = [(call.function.name, call.function.arguments) for call in choice.message.tool_calls or []]
    return choice.message.content, calls, choice.finish_reason, choice.logprobs, reply.usage.completion_tokens


def together(function, items):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def copying(text):
    """A raw prompt that even a small model answers with the rest of the text."""
    return f"{text}\n{text}\n{text.split()[0]}"


def test_a_reply_is_that_of_hunch_run_streamed_or_not(client, smol):
    (expected,) = replies(smol, "Why does bread rise?", "-n", 16, "--seed", 5, "--temp", 0.7)
    options = {"seed": 5, "temperature": 0.7}
    reply = ask(client, user("Why does bread rise?"), **options)
    assert reply.choices[0].message.content == expected["text"]
    assert reply.usage.prompt_tokens == len(expected["prompt_ids"])
    chunks = ask(client, user("Why does bread rise?"), stream=True, **options)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected["text"]


def test_the_reported_seed_repeats_a_reply(client):
    first = ask(client, user("Invent a name for a boat."), temperature=1.5, max_tokens=8)
    again = ask(client, user("Invent a name for a boat."), temperature=1.5, max_tokens=8, seed=first.seed)
    assert outcome(again) == outcome(first)


def test_log_probabilities_equal_those_of_the_plain_run(client):
    messages = [*user("Repeat 'green tea' ten times"), {"role": "assistant", "content": "green tea green tea green"}]
    drafted, plain = (ask(client, messages, extra, logprobs=True, top_logprobs=3) for extra in ({}, PLAIN))
    assert drafted.timings["draft_n_accepted"] > 0 and "draft_n" not in plain.timings
    assert outcome(drafted) == outcome(plain)
    entries = drafted.choices[0].logprobs.content
    assert "".join(entry.token for entry in entries) == drafted.choices[0].message.content
    for entry in entries:
        best, second, third = (top.logprob for top in entry.top_logprobs)
        assert 0 > entry.logprob == best >= second >= third


def test_tokens_delivered_and_reported_equal_the_limit(client):
    def with_limit(limit):
        return complete(client, copying(PASSAGE), max_tokens=limit, logprobs=0)

    longest = with_limit(40)
    assert longest.timings["draft_n_accepted"] > 0
    tokens = longest.choices[0].logprobs.tokens
    assert len(tokens) == 40
    for limit, reply in enumerate(together(with_limit, range(1, 40)), 1):
        assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("".join(tokens[:limit]), "length")
        assert reply.usage.completion_tokens == limit


@pytest.mark.parametrize(("stop", "text"), [("HALT", " bee cat "), ("t HA", " bee ca")])
def test_nothing_leaks_or_is_counted_after_a_stop_string(client, stop, text):
    prompt = copying("ant bee cat HALT dog")
    tokens = complete(client, prompt, max_tokens=8, logprobs=0).choices[0].logprobs.tokens
    count = next(n for n in range(9) if stop in "".join(tokens[:n]))
    *chunks, last = complete(client, prompt, stop=stop, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].text for chunk in chunks) == text
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("stop", count)


def test_an_edit_is_drafted_without_any_flag(client):
    code = "def area(width, height):\n    if width < 0:\n        raise ValueError(width)\n    return width * height\n"
    messages = [*user(f"Rename area to size:\n{code}"), {"role": "assistant", "content": "def size(width,"}]
    edits = [ask(client, messages, {"speculative": bool(turn % 2)}, max_tokens=20) for turn in range(4)]
    assert all(outcome(edit) == outcome(edits[0]) for edit in edits)
    assert [edit.timings.get("draft_n_accepted", 0) > 0 for edit in edits] == [False, True, False, True]
    timings = edits[1].timings
    for key in ("draft_n", "draft_n_accepted"):
        assert sum(depth[key] for depth in timings["draft_by_depth"]) == timings[key]
        assert sum(drafter[key] for drafter in timings["drafters"].values()) == timings[key]


def test_a_prediction_saves_passes_and_changes_nothing(client):
    messages = user("Explain how a canal lock works")
    plain = ask(client, messages, PLAIN, max_tokens=32)
    prediction = {"type": "content", "content": plain.choices[0].message.content}
    predicted = ask(client, messages, max_tokens=32, prediction=prediction)
    assert outcome(predicted) == outcome(plain)
    assert predicted.usage.completion_tokens_details.accepted_prediction_tokens > 0
    assert predicted.timings["passes"] < plain.timings["passes"]


def test_shown_drafts_agree_with_the_timings(smol_server):
    body = {"messages": user(f"Copy this: {PASSAGE}"), "temperature": 0, "max_tokens": 24, "show_drafts": True}
    _, *chunks, last = smol_server.events("/v1/chat/completions", body)
    shown, timings = [chunk["hunch"] for chunk in chunks], last["timings"]
    guesses = [node for each in shown for node in each.get("tree", [])[1:]]
    assert (len(shown), len(guesses)) == (timings["predicted_n"], timings["draft_n"])
    assert sum(node["accepted"] for node in guesses) == sum(each["drafter"] != "" for each in shown) > 0


def test_tool_calls_are_the_same_with_and_without_drafts(client):
    def call(seed, extra):
        options = {"tools": [TIDE], "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 80}
        return ask(client, user("What is the tide time in Brest?"), extra, seed=seed, temperature=1, **options)

    call(0, {})  # fills the cache for the rest
    drafted = together(lambda seed: call(seed, {}), range(30))
    plain = together(lambda seed: call(seed, PLAIN), range(30))
    assert list(map(outcome, drafted)) == list(map(outcome, plain))
    assert any(reply.timings.get("draft_n_accepted") for reply in drafted)
    for reply in drafted:
        _, [(name, arguments)], finish_reason, *_ = outcome(reply)
        assert (name, finish_reason) == ("tide_time", "tool_calls")
        assert json.loads(arguments)["port"] in ("Brest", "Dover")


def test_a_named_tool_is_called_and_its_result_is_taken_back(client):
    clock = {"type": "function", "function": {"name": "clock", "parameters": {"type": "object", "properties": {}}}}
    messages = user("What time is it?")
    choice = {"type": "function", "function": {"name": "tide_time"}}
    options = {"model": "any", "temperature": 0, "max_tokens": 80, "tools": [clock, TIDE], "tool_choice": choice}
    with client.chat.completions.stream(messages=messages, **options) as stream:
        first = stream.get_final_completion().choices[0].message
    (call,) = first.tool_calls
    assert call.function.name == "tide_time" and "port" in json.loads(call.function.arguments)
    messages += [first, {"role": "tool", "tool_call_id": call.id, "content": "06:10"}]
    assert ask(client, messages, tools=[clock, TIDE], tool_choice="none", max_tokens=4).choices[0].message.content


def test_records_are_copied_under_a_schema_with_drafts(client):
    records = [{"id": 10 + i, "ok": i % 3 == 0} for i in range(20)]
    fields = {"id": {"type": "integer", "minimum": 10, "maximum": 99}, "ok": {"type": "boolean"}}
    record = {"type": "object", "properties": fields, "required": ["id", "ok"], "additionalProperties": False}
    schema = {"type": "array", "items": record, "minItems": 20, "maxItems": 20}
    shape = {"type": "json_schema", "json_schema": {"name": "records", "schema": schema}}
    reply = ask(client, user(f"Copy this: {json.dumps(records)}"), response_format=shape, max_tokens=800)
    assert [list(each) for each in json.loads(reply.choices[0].message.content)] == [["id", "ok"]] * 20
    assert reply.timings["draft_n_accepted"] > 0


def test_the_packages_parser_gets_its_model(client):
    class Sky(pydantic.BaseModel):
        colour: Literal["blue", "grey"]
        is_raining: bool

    reply = client.chat.completions.parse(model="any", messages=user("Describe the sky."), response_format=Sky, seed=1)
    assert isinstance(reply.choices[0].message.parsed, Sky)


def test_a_grammar_and_json_mode_bind_the_reply(client):
    assert complete(client, "Is ice cold?", {"grammar": 'root ::= "Aye" | "Nay"'}).choices[0].text in ("Aye", "Nay")
    reply = ask(client, user("Say hello."), response_format={"type": "json_object"}, max_tokens=4)
    assert reply.choices[0].message.content.lstrip().startswith("{")


def test_a_follow_up_turn_processes_only_its_tail(client):
    messages = [{"role": "system", "content": PASSAGE}, *user("Name one colour.")]
    first = ask(client, messages, max_tokens=8)
    ask(client, user("Write a title for a chat about colours."), max_tokens=2)
    messages += [first.choices[0].message, {"role": "developer", "content": "Be brief."}, *user("And another?")]
    second = ask(client, messages, max_tokens=8)
    cached = second.usage.prompt_tokens_details.cached_tokens
    assert cached >= first.usage.total_tokens - 1  # the last token was never fed to the model
    assert (second.timings["cache_n"], second.timings["prompt_n"]) == (cached, second.usage.prompt_tokens - cached)
    cold = ask(client, messages, {"cache_prompt": False}, max_tokens=8)
    assert (outcome(cold), cold.timings["cache_n"]) == (outcome(second), 0)


def test_concurrent_replies_equal_solo_ones(client):
    topics = ["fog", "bread", "tides", "chess", "glass", "bees", "maps", "rust"]

    def reply_on(topic, extra=None):
        options = {"seed": len(topic), "temperature": 0.9, "logprobs": True, "max_tokens": 10}
        return outcome(ask(client, user(f"Tell me about {topic}."), extra, **options))

    assert together(reply_on, topics) == [reply_on(topic, PLAIN) for topic in topics]


def test_values_out_of_range_are_refused_before_the_stream(client):
    for fields, complaint in [({"temperature": -1}, "temperature"), ({"top_p": 2}, "top-p")]:
        with pytest.raises(openai.BadRequestError, match=complaint):
            ask(client, user("hello"), stream=True, **fields)


@pytest.fixture(scope="module")
def small(tiny):
    """The tiny model, whose tokens are bytes, with a context of 64."""
    with serve(tiny, "-c", 64) as server:
        yield server.openai()


def test_a_forced_broken_byte_leaves_valid_json(small):
    options = {"max_tokens": 2, "logit_bias": {"195": 100, "39": 60}, "presence_penalty": 50}
    assert complete(small, "a", **options).choices[0].text == "\ufffd'"
    assert "".join(chunk.choices[0].text for chunk in complete(small, "a", stream=True, **options)) == "\ufffd'"


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_one_token_too_long_is_an_explicit_400(small, stream):
    assert complete(small, "a" * 63).usage.total_tokens == 64
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as caught:
        complete(small, "a" * 64, stream=stream)
    expected = {"code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 64, "n_ctx": 64}
    assert caught.value.body.items() >= expected.items()
