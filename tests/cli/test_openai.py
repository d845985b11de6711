"""OpenAI's chat and text completions with scripted replies: what reaches the generator, and what comes back."""

import json
import re

import openai
import pytest
from conftest import serve
from servers import wait_until

# The package marks text completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
HELLO = [{"role": "user", "content": "hello"}]
TEMPLATE = (
    "{% if enable_thinking is defined %}[thinking {{ enable_thinking }}]{% endif %}"
    "{% if reasoning_effort %}[effort {{ reasoning_effort }}]{% endif %}{% if mood %}[{{ mood }}]{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
START, END = 256, 257  # the tiny model's <|im_start|> and <|im_end|>


@pytest.fixture
def server(scripted):
    return scripted(template=TEMPLATE)


@pytest.fixture(scope="module")
def tiny_server(tiny):
    with serve(tiny, "-c", 512, "-t", 1) as server:
        yield server


def ask(server, messages=HELLO, **options):
    return server.openai().chat.completions.create(model="any name", messages=messages, **options)


def seen(server, messages=HELLO, **fields):
    server.json(CHAT, {"messages": messages, **fields})
    return server.seen()


def turns(*pairs):
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>" for role, text in pairs) + "<|im_start|>assistant\n"


def test_a_whole_reply_has_openais_shape(server):
    reply = ask(server.script("Good", " day", cached_tokens=4), seed=7)
    type(reply).model_validate(reply.to_dict(), strict=True)
    assert (reply.object, reply.model, reply.seed) == ("chat.completion", "scripted", 7)
    assert reply.choices[0].message.to_dict() == {"role": "assistant", "content": "Good day"}
    assert (reply.choices[0].finish_reason, reply.choices[0].logprobs) == ("stop", None)
    prompt, usage = len(server.seen()["tokens"]), reply.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (prompt, 3, prompt + 3)
    assert usage.prompt_tokens_details.cached_tokens == reply.timings["cache_n"] == 4
    assert reply.id != ask(server).id


@pytest.mark.parametrize("with_usage", [False, True])
def test_a_stream_has_openais_shape(server, with_usage):
    server.script("Good", " day")
    chunks = list(ask(server, stream=True, stream_options={"include_usage": with_usage}))
    for chunk in chunks:
        type(chunk).model_validate(chunk.to_dict(), strict=True)
    assert len({chunk.id for chunk in chunks}) == 1
    assert chunks[-1].timings["predicted_n"] == 3
    if with_usage:
        last = chunks.pop()
        assert (last.choices, last.usage.completion_tokens) == ([], 3)
    assert [(chunk.choices[0].delta.to_dict(), chunk.choices[0].finish_reason, chunk.usage) for chunk in chunks] == [
        ({"role": "assistant", "content": ""}, None, None),
        ({"content": "Good"}, None, None),
        ({"content": " day"}, None, None),
        ({}, "stop", None),
    ]
    response = server.request(CHAT, {"messages": HELLO, "stream": True})
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert response.text.endswith("\n\ndata: [DONE]\n\n")


def test_finish_reasons(server):
    assert ask(server.script("a", "b"), max_tokens=1).choices[0].finish_reason == "length"
    assert ask(server.script("a", "b", loops=True)).choices[0].finish_reason == "loop"
    assert list(ask(server, stream=True))[-1].choices[0].finish_reason == "loop"


def test_text_that_was_held_for_a_stop_string_comes_at_the_end(server):
    server.script("one ", "ST", loops=True)
    assert ask(server, stop="STOP").choices[0].message.content == "one ST"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(server, stop="STOP", stream=True)) == "one ST"


def test_the_model_is_listed_and_answers_to_any_name(server):
    client = server.openai()
    (model,) = client.models.list()
    assert (model.id, model.object, model.meta["n_ctx"]) == ("scripted", "model", 1 << 16)
    assert client.models.retrieve("another").id == "scripted"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"unheard_of": {"x": 1}, "user": "u", "seed": None}, {"seed": None, "max_tokens": None, "speculate": True}),
        ({"temperature": 0.5, "top_p": 0.25, "min_p": 0}, {"temperature": 0.5, "top_p": 0.25, "min_p": 0}),
        ({"top_k": 7, "repeat_last_n": -1}, {"top_k": 7, "penalty_window": -1}),
        ({"top_k": -1, "repetition_penalty": 1.5}, {"top_k": 0, "repeat_penalty": 1.5}),
        ({"presence_penalty": 1, "frequency_penalty": -2}, {"presence_penalty": 1, "frequency_penalty": -2}),
        ({"repeat_penalty": 2, "seed": 2**64 - 2}, {"repeat_penalty": 2, "seed": 2**64 - 2}),
        ({"seed": -1}, {"seed": None}),
        ({"max_tokens": 3, "max_completion_tokens": 4.0}, {"max_tokens": 4}),
        ({"max_tokens": -1}, {"max_tokens": None}),
        ({"n_predict": 0}, {"max_tokens": 0}),
        ({"stop": "x"}, {"stop": ["x"]}),
        ({"stop": ["x", "", "yz"]}, {"stop": ["x", "yz"]}),
        ({"logit_bias": {"5": -100, "ab": 2}}, {"logit_bias": {"5": -100, "97": 2, "98": 2}}),
        ({"logit_bias": [[5, False], ["5", 1.5]]}, {"logit_bias": {"5": None, "53": 1.5}}),
        ({"samplers": ["top_k", "temperature"], "temperature": 2}, {"top_k": 40, "top_p": 1, "temperature": 2}),
        ({"samplers": "mk", "top_k": 0, "min_p": 0.5}, {"min_p": 0.5, "temperature": 1, "penalty_window": 0}),
        ({"samplers": ["top_k", "top_p", "infill"]}, {"temperature": 0}),
        ({"speculative": False}, {"speculate": False}),
        ({"speculative": {"n_max": 0}}, {"speculate": False}),
        ({"speculative.n_max": 0}, {"speculate": False}),
        ({"speculative.n_max": 8, "speculative": {"p_min": 0.5}}, {"speculate": True}),
        ({"prediction": {"type": "content", "content": "old"}}, {"prediction": "old"}),
        ({"prediction": {"content": [{"type": "text", "text": "a"}, {"text": "b"}]}}, {"prediction": "ab"}),
        ({"cache_prompt": False, "stop_loops": True}, {"reuse_prefix": False, "stop_loops": True}),
        ({"response_format": {"type": "text"}, "grammar": ""}, {"is_constrained": False}),
        ({"response_format": {"type": "json_object"}}, {"is_constrained": True}),
        ({"json_schema": {"type": "integer"}}, {"is_constrained": True}),
        ({"grammar": 'root ::= "a"'}, {"is_constrained": True}),
    ],
)
@pytest.mark.parametrize("route", [CHAT, TEXT])
def test_fields_reach_the_generator(server, route, fields, expected):
    server.json(route, {"messages": HELLO, "prompt": "hello", **fields})
    request = server.seen()
    assert {key: request[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "neutral", "other"),
    [
        ("best_of", 1, 3),
        ("echo", False, True),
        ("suffix", "", "end"),
        ("mirostat", 0, 2),
        ("dry_multiplier", 0.0, 0.8),
        ("xtc_probability", 0, 0.5),
        ("typical_p", 1.0, 0.9),
        ("dynatemp_range", 0, 0.3),
        ("top_n_sigma", -1, 1),
        ("adaptive_target", -1, 0),
        ("min_keep", 1, 5),
        ("lora", [], [{"id": 0, "scale": 1}]),
        ("t_max_predict_ms", -1, 250),
        ("post_sampling_probs", False, True),
        ("use_beam_search", False, True),
        ("bad_words", [], ["no"]),
        ("allowed_token_ids", None, [1]),
        ("prompt_logprobs", None, 0),
        ("truncate_prompt_tokens", None, 5),
        ("include_stop_str_in_output", False, True),
        ("skip_special_tokens", True, False),
        ("chat_template", None, "{{ messages }}"),
        ("documents", [], [{"text": "a"}]),
        ("structured_outputs", {}, {"structural_tag": "{}"}),
        ("stop_token_ids", [], [999]),
        ("guided_choice", None, []),
        ("functions", [], [{"name": "f"}]),
        ("modalities", ["text"], ["text", "audio"]),
        ("web_search_options", None, {}),
        ("reasoning_format", "auto", "none"),
        ("samplers", ["penalties", "dry", "top_k", "top_p", "min_p", "xtc", "temperature"], ["temperature", "min_p"]),
    ],
)
def test_a_field_that_would_change_the_answer_is_refused_by_name(server, name, neutral, other):
    ask(server, extra_body={name: neutral})
    with pytest.raises(openai.BadRequestError, match=f"'{name}"):
        ask(server, extra_body={name: other})


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"messages": None}, "'messages' is required"),
        ({"messages": []}, "'messages' must not be empty"),
        ({"messages": ["hi"]}, "'messages[0]' must be an object"),
        ({"messages": [{"content": "hi"}]}, "'messages[0].role' is required"),
        ({"messages": [{"role": "user"}]}, "messages[0] has no content"),
        ({"messages": [{"role": "king", "content": "hi"}]}, "unknown role 'king'"),
        ({"messages": [{"role": "user", "content": 5}]}, "'messages[0].content' must be a string"),
        ({"messages": [{"role": "user", "content": [{"type": "smell"}]}]}, "'messages[0].content[0].type'"),
        ({"temperature": "hot"}, "'temperature' must be a number"),
        ({"max_tokens": -5}, "'max_tokens' must be 0 or more"),
        ({"stop": [1]}, "'stop[0]' must be a string"),
        ({"logit_bias": {"999": 1}}, "must name a token from 0 to 257"),
        ({"logit_bias": [[1]]}, "'logit_bias[0]' must be a pair"),
        ({"top_logprobs": 2}, "needs 'logprobs'"),
        ({"logprobs": True, "top_logprobs": 21}, "must be from 0 to 20"),
        ({"response_format": {"type": "yaml"}}, "'response_format.type' must be"),
        ({"response_format": {"type": "json_object"}, "grammar": 'root ::= "a"'}, "'grammar' cannot be combined"),
        ({"json_schema": {"type": "array", "contains": {"const": 1}}}, "contains"),
        ({"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "'tools[0].type' is not supported"),
        ({"tool_choice": "always"}, "'tool_choice' must be auto, none or required"),
        ({"chat_template_kwargs": {"enable_thinking": "false"}}, "must be true or false"),
        ({"chat_template_kwargs": [1]}, "'chat_template_kwargs' must be an object"),
    ],
)
def test_bad_input_gets_a_400_that_names_it(server, fields, complaint):
    response = server.request(CHAT, {"messages": HELLO, "stream": True, **fields})
    error = response.json()["error"]
    assert (response.status, error["code"], error["type"]) == (400, 400, "invalid_request_error")
    assert complaint in error["message"]


def test_the_servers_settings_lie_beneath_a_requests(scripted):
    server = scripted(template=TEMPLATE, max_tokens=5, reasoning=False, template_kwargs='{"mood": "calm"}')
    assert [seen(server, max_tokens=limit)["max_tokens"] for limit in (None, -1, 9, -2)] == [5, 5, 9, None]
    assert seen(server, reasoning_effort="low")["prompt"].startswith("[thinking False][effort low][calm]<")
    kwargs = {"enable_thinking": True, "mood": "gruff"}
    assert seen(server, chat_template_kwargs=kwargs)["prompt"].startswith("[thinking True][gruff]<")


def test_reasoning_effort_reaches_the_template(server):
    assert seen(server, reasoning_effort="high")["prompt"].startswith("[thinking True][effort high]<")
    assert seen(server, reasoning_effort="none")["prompt"].startswith("[thinking False]<")


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("image", {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * (9 << 20)}}),
        ("audio", {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}),
        ("file", {"type": "file", "file": {"file_data": "AAAA"}}),
    ],
    ids=range(3),
)
def test_a_part_that_the_model_cannot_see_is_refused_except_in_a_result(server, kind, part):
    parts = [{"type": "text", "text": "Look:"}, part]
    for route in (CHAT, "/apply-template"):
        response = server.request(route, {"messages": [{"role": "user", "content": parts}]})
        assert response.status == 400
        assert f"'messages[0].content[1]' is not text ({kind}), and the model cannot see" in response.text
    assert f"Look:\n[{kind} omitted]" in seen(server, [{"role": "tool", "content": parts}])["prompt"]


def test_null_content_is_empty(server):
    assert seen(server, [{"role": "system", "content": None}, *HELLO])["prompt"] == turns(
        ("system", ""), ("user", "hello")
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object"}},
        {"tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": "required"},
    ],
)
def test_a_bound_reply_starts_a_new_message(server, fields):
    prompt = seen(server, [*HELLO, {"role": "assistant", "content": "Good"}], **fields)["prompt"]
    assert prompt.endswith(turns(("user", "hello"), ("assistant", "Good")))


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"guided_choice": ['a "b"', "c\\d\né"]}, r'a "b"|c\\d\né'),
        ({"structured_outputs": {"choice": ["yes", "no"]}}, "yes|no"),
        ({"guided_json": {"enum": [{"a": 1}]}}, r'\{\s*"a":\s*1\s*\}'),
        ({"guided_json": '{"type": "boolean"}', "response_format": {"type": "json_object"}}, "true|false"),
        ({"structured_outputs": {"json": {"type": "null"}}}, "null"),
        ({"guided_regex": r"\d{3}-[a-c]"}, r"\d{3}-[a-c]"),
        ({"structured_outputs": {"regex": "^x{2}$|^y$"}}, "xx|y"),
        ({"guided_grammar": 'root ::= "ab" [0-9]'}, r"ab\d"),
    ],
)
def test_vllms_formats_are_obeyed(tiny_server, fields, pattern):
    body = {"messages": HELLO, "prompt": "hello", "seed": 1, "max_tokens": 300, **fields}
    assert re.fullmatch(pattern, tiny_server.json(CHAT, body)["choices"][0]["message"]["content"])
    assert re.fullmatch(pattern, tiny_server.json(TEXT, body)["choices"][0]["text"])


def test_a_stop_token_ends_the_reply(tiny_server):
    body = {"prompt": "hello", "seed": 1, "max_tokens": 20, "logit_bias": {"97": 100}}
    assert tiny_server.json(TEXT, body)["choices"][0]["text"] == "a" * 20
    [choice] = tiny_server.json(TEXT, body | {"stop_token_ids": [97]})["choices"]
    assert (choice["text"], choice["finish_reason"]) == ("", "stop")


@pytest.mark.parametrize("penalty", ["frequency_penalty", "presence_penalty"])
def test_a_penalty_counts_the_whole_reply_and_nothing_else(tiny_server, penalty):
    """The bias ranks 94 characters, and the penalty outweighs it."""
    ranked = "".join(map(chr, range(33, 127)))
    bias = {str(ord(each)): 990 - 10 * rank for rank, each in enumerate(ranked)}
    body = {penalty: 1000, "logit_bias": bias, "temperature": 0, "max_tokens": len(ranked)}
    prompt = ranked[:3]
    messages = [{"role": "user", "content": prompt}]
    for text in (
        tiny_server.json(CHAT, body | {"messages": messages})["choices"][0]["message"]["content"],
        tiny_server.json(TEXT, body | {"prompt": prompt})["choices"][0]["text"],
        tiny_server.json("/v1/responses", body | {"input": prompt})["output"][0]["content"][0]["text"],
    ):
        assert sorted(text) == list(ranked)
    # llama.cpp's route counts the latest 64 tokens, of the prompt too.
    text = tiny_server.json("/completion", body | {"prompt": prompt})["content"]
    assert not set(prompt) & set(text[:60]) and set(prompt) <= set(text[60:])


def test_ignore_eos_bans_every_token_that_would_end_the_reply(server):
    for route, tokens in ((CHAT, [START, END]), (TEXT, [END])):
        server.json(route, {"messages": HELLO, "prompt": "hello", "ignore_eos": True})
        assert server.seen()["logit_bias"] == dict.fromkeys(map(str, tokens))


def test_ignore_eos_lets_a_complete_answer_end(tiny_server):
    schema = {"type": "json_schema", "json_schema": {"schema": {"const": "ab"}}}
    body = {"messages": HELLO, "prompt": "hello", "ignore_eos": True, "max_tokens": 50, "response_format": schema}
    [chat], [text] = (tiny_server.json(route, body)["choices"] for route in (CHAT, TEXT))
    assert (
        (chat["message"]["content"], chat["finish_reason"]) == (text["text"], text["finish_reason"]) == ('"ab"', "stop")
    )


def test_other_apis_names_for_thinking_are_obeyed(server):
    for off in ({"thinking": {"type": "disabled"}}, {"enable_thinking": False}, {"reasoning": {"effort": "none"}}):
        assert seen(server, **off)["prompt"].startswith("[thinking False]<")


def test_a_last_message_of_the_assistants_is_continued(server):
    def prompt(text, **fields):
        return seen(server, [*HELLO, {"role": "assistant", "content": text}], **fields)["prompt"]

    assert prompt("Good") == turns(("user", "hello")) + "Good"
    assert prompt("") == turns(("user", "hello"))
    assert prompt("Good", continue_final_message=False) == turns(("user", "hello"), ("assistant", "Good"))
    reply = ask(server.script(" day"), [*HELLO, {"role": "assistant", "content": "Good"}])
    assert reply.choices[0].message.content == " day"


@pytest.mark.parametrize("role", ["system", "developer"])
def test_a_late_system_message_keeps_the_prefix_before_it(scripted, role):
    strict = "{% for m in messages[1:] if m.role in ('system', 'developer') %}{{ raise_exception('no') }}{% endfor %}"
    server = scripted(template=strict + TEMPLATE)
    late = [{"role": "assistant", "content": "hi"}, {"role": role, "content": "Be brief."}, *HELLO]
    prompt = seen(server, [*HELLO, *late])["prompt"]
    assert prompt.startswith(turns(("user", "hello")) + "hi<|im_end|>")
    assert "Be brief." in prompt


def test_a_billing_stamp_does_not_change_the_prompt(server):
    def prompt(stamp):
        system = f"x-anthropic-billing-header: cc_version=2.1; cch={stamp};\nKeep cch=7;"
        return seen(server, [{"role": "system", "content": system}, *HELLO])["prompt"]

    assert prompt("a1b2c") == prompt("9f8e7")
    assert "Keep cch=7;" in prompt("a1b2c")


def test_broken_utf8_is_replaced(server):
    server.script(b"\xc3", "'", b"\xe2\x82", b"\xac", b"\xf0")
    choice = ask(server, logprobs=True, top_logprobs=2).choices[0]
    assert choice.message.content == "\ufffd'€\ufffd"
    assert (choice.logprobs.content[0].token, choice.logprobs.content[0].bytes) == ("\ufffd", [0xC3])
    assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(server, stream=True)) == "\ufffd'€\ufffd"


def test_log_probabilities_are_the_same_streamed_and_whole(server):
    server.script("a", b"\xc3", b"\xa9", "b")
    options = {"logprobs": True, "top_logprobs": 3}
    whole = ask(server, **options).choices[0].logprobs.content
    assert bytes(byte for entry in whole for byte in entry.bytes).decode() == "aéb"
    assert [(top.token, top.logprob) for top in whole[0].top_logprobs] == [("a", -0.5), ("b", -1.5), ("c", -2.5)]
    parts = [chunk.choices[0].logprobs for chunk in ask(server, stream=True, **options)]
    assert [entry for part in parts if part for entry in part.content] == whole
    assert ask(server, logprobs=True).choices[0].logprobs.content[0].top_logprobs == []


def test_a_silent_prefill_gets_its_headers_at_once_and_then_pings(server):
    server.script("late", hold_at=0)
    with server.open(CHAT, {"messages": HELLO, "stream": True}) as response:
        assert response.status == 200
        pings = 0
        while pings < 3:
            line = response.readline()
            assert line and b"late" not in line
            pings += line == b": ping\n"
        server.release()
        assert b'"content":"late"' in response.read()


@pytest.mark.parametrize("route", [CHAT, TEXT])
def test_a_client_that_leaves_cancels_its_request(server, route):
    server.script("first", "second", hold_at=1)
    with server.open(route, {"messages": HELLO, "prompt": "hello", "stream": True}) as response:
        assert any(b"first" in line for line in response)
    assert wait_until(lambda: server.seen()["finish_reason"]) == "cancelled"


def test_a_failure_is_an_error_for_the_client(server):
    server.script("half", error="the engine broke")
    with pytest.raises(openai.InternalServerError, match="the engine broke"):
        ask(server)
    with pytest.raises(openai.APIError, match="the engine broke"):
        list(ask(server, stream=True))
    response = server.script(refusal=503).request(CHAT, {"messages": HELLO, "stream": True})
    assert (response.status, response.headers["Retry-After"]) == (503, "1")


DRAFTED = [("a", "suffix"), ("b", "ngram"), "c", "d", ("e", "prediction"), b"\xc3", b"\xa9"]


def test_timings_have_the_peers_names(server):
    reply = ask(server.script(*DRAFTED), prediction={"type": "content", "content": "e"})
    timings = reply.timings
    for phase in ("prompt", "predicted"):
        assert timings[f"{phase}_per_token_ms"] == pytest.approx(timings[f"{phase}_ms"] / timings[f"{phase}_n"])
        assert timings[f"{phase}_per_second"] == pytest.approx(1000 / timings[f"{phase}_per_token_ms"])
    assert (timings["n_ctx"], timings["n_past"]) == (1 << 16, reply.usage.total_tokens)
    assert (timings["draft_n"], timings["draft_n_accepted"], timings["tokens_per_pass"]) == (5, 3, 8 / 5)
    assert timings["draft_by_depth"] == [
        {"depth": 1, "draft_n": 4, "draft_n_accepted": 2},
        {"depth": 2, "draft_n": 1, "draft_n_accepted": 1},
    ]
    assert timings["drafters"]["suffix"] == {"draft_n": 2, "draft_n_accepted": 1}
    assert timings["estimated_speedup"] > 1
    details = reply.usage.completion_tokens_details
    assert (details.accepted_prediction_tokens, details.rejected_prediction_tokens) == (1, 1)
    assert not {"draft_n", "draft_n_accepted", "draft_by_depth", "estimated_speedup"} & set(
        ask(server.script("a")).timings
    )


def test_show_drafts_gives_each_token_a_chunk_and_each_tree_once(server):
    server.script(*DRAFTED)
    chunks = server.events(CHAT, {"messages": HELLO, "show_drafts": True, "timings_per_token": True})[1:-1]
    assert [chunk["hunch"]["drafter"] for chunk in chunks] == ["suffix", "ngram", "", "", "prediction", "", "", ""]
    assert [i for i, chunk in enumerate(chunks) if "tree" in chunk["hunch"]] == [0, 4]
    assert chunks[4]["hunch"]["tree"] == [
        {"text": "d", "parent": -1, "drafter": "", "accepted": True, "chance": 1},
        {"text": "e", "parent": 0, "drafter": "prediction", "accepted": True, "chance": pytest.approx(0.9)},
        {"text": "?", "parent": 0, "drafter": "prediction", "accepted": False, "chance": pytest.approx(0.05)},
    ]
    for chunk in chunks:
        assert {"predicted_per_second", "estimated_speedup", "tokens_per_pass", "drafters"} <= set(chunk["timings"])
    plain = json.dumps(server.events(CHAT, {"messages": HELLO})[:-1])
    assert '"hunch"' not in plain and "timings" not in plain


def complete(server, prompt="hello", **options):
    return server.openai().completions.create(model="any name", prompt=prompt, **options)


@pytest.mark.parametrize("prompt", ["hi", ["hi"], [104, 105], [[104, 105]], ["h", 105]])
def test_a_text_completion_takes_each_form_of_one_prompt(server, prompt):
    reply = complete(server.script("<think>", "raw"), prompt)
    type(reply).model_validate(reply.to_dict(), strict=True)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == ("<think>raw", "stop")
    assert server.seen()["tokens"] == [104, 105]


@pytest.mark.parametrize("prompt", [["a", None], [[1], [[2]]], [258], [-1], [1.5], 7, None])
def test_a_text_completion_refuses_other_prompts(server, prompt):
    with pytest.raises(openai.BadRequestError, match="'prompt"):
        complete(server, prompt)


def test_a_text_completion_has_the_older_log_probabilities(server):
    server.script("a", b"\xc3", b"\xa9", "b")
    whole = complete(server, logprobs=2).choices[0].logprobs
    assert whole.tokens == ["a", "bytes:\\xc3", "bytes:\\xa9", "b"]
    assert (whole.text_offset, whole.token_logprobs) == ([0, 1, 2, 2], [-0.5] * 4)
    assert whole.top_logprobs[0] == {"a": -0.5, "b": -1.5}
    *chunks, last = complete(server, logprobs=2, stream=True, stream_options={"include_usage": True})
    choices = [chunk.choices[0] for chunk in chunks]
    assert ("".join(choice.text for choice in choices), choices[-1].finish_reason) == ("aéb", "stop")
    for key, values in whole.to_dict().items():
        assert [value for choice in choices[:-1] for value in getattr(choice.logprobs, key)] == values
    assert last.usage.completion_tokens == 5
