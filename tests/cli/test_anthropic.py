"""Anthropic's Messages API, through its own package."""

import json

import anthropic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from protocols import COAST, TEMPLATE, TIDE, TOWN, chat_prompt, complaint, past_call, pieces, say, written_call
from pydantic import TypeAdapter

HELLO = [say("user", "Hello")]
TOOL = {"name": "tide", "description": TIDE["description"], "input_schema": TOWN}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}
TWO_CALLS = f"<think>\nHmm.\n</think>\n\nI will look.\n{written_call('tide', town='Brest')}\n{written_call('tide')}"


def text(words):
    return {"type": "text", "text": words}


def use(call_id, town):
    return {"type": "tool_use", "id": call_id, "name": "tide", "input": {"town": town}}


def result(call_id, content, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def stamped(stamp, instructions):
    header = f"x-anthropic-billing-header: cc_version=2.1.101.e51; cc_entrypoint=cli; cch={stamp};"
    return [text(header), text(instructions) | {"cache_control": {"type": "ephemeral"}}]


def create(server, streams=False, **fields):
    fields = {"model": "any", "max_tokens": 1000, "messages": HELLO, "extra_body": {"temperature": 0}} | fields
    with server.anthropic() as client:
        if not streams:
            return client.messages.create(**fields)
        with client.messages.stream(**fields) as stream:
            return stream.get_final_message()


def prompt_of(server, **fields):
    create(server, **fields)
    return server.seen()["prompt"]


@pytest.fixture
def server(scripted):
    return scripted(template=TEMPLATE)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streams(request):
    return request.param


def test_a_reply_is_the_chat_apis(smol_server, streams):
    question = [say("user", "What is the capital of France?")]
    message = create(smol_server, streams, system="Be brief.", messages=question, max_tokens=12)
    body = {"messages": [say("system", "Be brief."), *question], "max_tokens": 12, "temperature": 0}
    chat = smol_server.json("/v1/chat/completions", body)
    assert message.content[0].text == chat["choices"][0]["message"]["content"]
    assert "Paris" in message.content[0].text
    assert message.usage.input_tokens + message.usage.cache_read_input_tokens == chat["usage"]["prompt_tokens"]
    assert message.usage.output_tokens == chat["usage"]["completion_tokens"]


def test_a_changing_billing_stamp_keeps_the_cache(smol_server, streams):
    first, second = (
        create(smol_server, streams, system=stamped(stamp, "Answer in English. " * 10), max_tokens=1).usage
        for stamp in ("a5145", "07bc9")
    )
    assert second.input_tokens <= 1
    assert second.input_tokens + second.cache_read_input_tokens == first.input_tokens + first.cache_read_input_tokens


def test_the_real_model_goes_on_from_a_prefill_up_to_a_stop_sequence(smol_server, streams):
    messages = [say("user", "Count from 1 to 9."), say("assistant", "1, 2, 3,")]
    message = create(smol_server, streams, messages=messages, stop_sequences=["never", " 6"], max_tokens=20)
    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == (" 4, 5,", "stop_sequence", " 6")


def test_the_real_model_obeys_a_forced_tool(smol_server, streams):
    choice = {"type": "tool", "name": "tide", "disable_parallel_tool_use": True}
    message = create(smol_server, streams, tools=[TOOL | {"input_schema": COAST}], tool_choice=choice, max_tokens=80)
    [call] = message.content
    assert (message.stop_reason, call.name) == ("tool_use", "tide")
    assert call.input in ({"town": "Brest"}, {"town": "Dover"})


def test_the_real_model_obeys_a_schema(smol_server, streams):
    message = create(smol_server, streams, output_config={"format": {"type": "json_schema", "schema": COAST}})
    assert json.loads(message.content[0].text) in ({"town": "Brest"}, {"town": "Dover"})


def test_thinking_text_and_calls_are_blocks(server, streams):
    message = create(server.script(*pieces(TWO_CALLS), cached_tokens=5), streams, tools=[TOOL])
    thinking, words, first, second = message.content
    assert (thinking.thinking.strip(), words.text.strip()) == ("Hmm.", "I will look.")
    assert [(call.name, call.input) for call in (first, second)] == [("tide", {"town": "Brest"}), ("tide", {})]
    assert first.id != second.id
    assert (message.stop_reason, message.stop_sequence) == ("tool_use", None)
    assert message.usage.cache_read_input_tokens == 5
    assert message.usage.input_tokens == len(server.seen()["tokens"]) - 5
    assert message.usage.output_tokens == len(pieces(TWO_CALLS)) + 1


def test_events_are_well_formed_and_nest(server):
    body = {"messages": HELLO, "tools": [TOOL], "max_tokens": 1000}
    Message.model_validate(server.script(*pieces(TWO_CALLS)).json("/v1/messages", body))
    response = server.request("/v1/messages?beta=true", body | {"stream": True})
    names = [line.removeprefix("event: ") for line in response.text.split("\n") if line.startswith("event: ")]
    assert names == [event["type"] for event in response.events()]

    events = [event for event in response.events() if event["type"] != "ping"]
    TypeAdapter(list[RawMessageStreamEvent]).validate_python(events)
    steps = [(event["type"], event.get("index")) for event in events]
    blocks = [(f"content_block_{step}", index) for index in range(4) for step in ("start", "delta", "stop")]
    distinct = [step for step, before in zip(steps, [None, *steps], strict=False) if step != before]
    assert distinct == [("message_start", None), *blocks, ("message_delta", None), ("message_stop", None)]


def test_a_reply_can_be_sent_back(server, streams):
    message = create(server.script(*pieces(TWO_CALLS)), streams, tools=[TOOL])
    results = [result(call.id, "noon") for call in message.content[2:]]
    prompt = prompt_of(server, tools=[TOOL], messages=[*HELLO, say("assistant", message.content), say("user", results)])
    assert "Hmm." in prompt
    assert written_call("tide", town="Brest") in prompt
    assert f"tide {message.content[3].id}: noon" in prompt


def test_a_conversation_becomes_the_chat_apis(server):
    thinking = {"type": "thinking", "thinking": "Two towns.", "signature": "x"}
    hidden = {"type": "redacted_thinking", "data": "x"}
    notes = {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "Hi"}}
    failure = result("b", "no such town", is_error=True)
    messages = [
        say("user", [text("Look:"), text("Here.")]),
        say("user", [notes]),
        say("assistant", [thinking, hidden, text("Wait."), use("a", "Brest"), use("b", "Ys")]),
        # Results come in the order that they finished.
        say("user", [failure, result("a", [text("noon"), IMAGE, PDF]), text("Well?")]),
        say("system", "Be brief."),
    ]
    calls = [past_call("a", "tide", town="Brest"), past_call("b", "tide", town="Ys")]
    expected = [
        say("system", "One.\nTwo."),
        say("user", "Look:\nHere."),
        say("user", "Notes\n\nHi"),
        say("assistant", "Wait.", reasoning_content="Two towns.", tool_calls=calls),
        say("tool", "noon\n[image omitted]\n[document omitted]", tool_call_id="a", name="tide"),
        say("tool", "Error: no such town", tool_call_id="b", name="tide"),
        say("user", "Well?"),
        say("system", "Be brief."),
    ]
    tools = [{"type": "web_search_20250305", "name": "web_search"}, TOOL]
    fields = {"system": [text("One."), text("Two.")], "messages": messages, "tools": tools}
    assert prompt_of(server, **fields) == chat_prompt(server, expected, [TIDE])
    with server.anthropic() as client:
        assert client.messages.count_tokens(model="any", **fields).input_tokens == len(server.seen()["tokens"])


def test_a_summary_stands_for_what_came_before_it(server):
    summary = {"type": "compaction", "content": "They spoke of tides."}
    messages = [say("user", "OLD"), say("assistant", [text("OLD"), summary, text("So.")]), *HELLO]
    expected = [say("user", "A summary of the conversation so far:\nThey spoke of tides."), say("assistant", "So.")]
    assert prompt_of(server, system="S", messages=messages) == chat_prompt(
        server, [say("system", "S"), *expected, *HELLO]
    )
    failed = [*HELLO, say("assistant", [summary | {"content": None}]), *HELLO]
    assert prompt_of(server, messages=failed) == chat_prompt(server, [*HELLO, *HELLO])


def test_all_that_describes_a_tool_reaches_the_prompt(server):
    def offered(**fields):
        tools = prompt_of(server, **fields).partition("<tools>")[2].partition("</tools>")[0]
        return {tool["function"]["name"]: tool["function"] for tool in json.loads(tools)}

    bash = {"type": "bash_20250124", "name": "bash"}
    tools = offered(tools=[TOOL | {"input_examples": [{"town": "Ys"}], "strict": True}, bash])
    assert '{"town":"Ys"}' in tools["tide"]["description"] and tools["tide"]["strict"] is True
    assert "command" in tools["bash"]["parameters"]["properties"]
    changes = [
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": bash}},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "tide"}},
    ]
    assert list(offered(tools=[TOOL], messages=[*HELLO, say("system", changes)])) == ["bash"]


def test_what_a_hosted_tool_found_is_shown_without_opaque_data(server):
    found = [{"type": "web_search_result", "title": "Tides of Ys", "url": "u", "encrypted_content": "OPAQUE"}]
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "high water"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": found},
    ]
    prompt = prompt_of(server, messages=[*HELLO, say("assistant", blocks), *HELLO])
    assert "high water" in prompt and "Tides of Ys" in prompt and "OPAQUE" not in prompt


def test_a_system_message_may_last_for_one_turn(server):
    once = [*HELLO, say("system", "ONCE", clear_at="next_user_message")]
    assert "ONCE" in prompt_of(server, messages=once)
    assert "ONCE" not in prompt_of(server, messages=[*once, say("assistant", "Hi"), *HELLO])


def test_the_billing_stamp_does_not_reach_the_prompt(server):
    assert prompt_of(server, system=stamped("a5145", "Hi")) == prompt_of(server, system="Hi")
    first, second = ("".join(block["text"] for block in stamped(stamp, "Hi")) for stamp in ("a5145", "07bc9"))
    assert prompt_of(server, system=first) == prompt_of(server, system=second)
    assert ";Hi" in server.seen()["prompt"]
    assert "cch=a5145" in prompt_of(server, system="Explain cch=a5145;")


def test_a_prefill_is_left_open(server):
    assert prompt_of(server, messages=[*HELLO, say("assistant", [text("Dear")])]).endswith("assistant\nDear")
    assert prompt_of(server, messages=[*HELLO, say("assistant", "")]) == prompt_of(server)


def test_thinking_is_switched_and_bounded(server, scripted):
    closed = "</think>\n\n"
    assert prompt_of(server, thinking={"type": "disabled"}).endswith(closed)
    assert not server.seen()["is_constrained"]
    assert "effort: low" in prompt_of(server, output_config={"effort": "low"})
    assert "thinking: on" in prompt_of(server, thinking={"type": "adaptive"})
    assert "thinking: on" not in prompt_of(server)
    off = scripted(template=TEMPLATE, reasoning=False)
    assert prompt_of(off, thinking={"type": "adaptive"}).endswith(closed)
    assert not prompt_of(off, thinking={"type": "enabled", "budget_tokens": 10}).endswith(closed)
    assert off.seen()["is_constrained"]


def test_tool_choice(server, streams):
    server.script(*pieces(written_call("tide", town="Brest")))
    assert create(server, streams, tools=[TOOL], tool_choice={"type": "any"}).stop_reason == "tool_use"
    assert server.seen()["is_constrained"]
    assert create(server, streams, tools=[TOOL], tool_choice={"type": "none"}).stop_reason == "end_turn"


def test_stop_reasons(server, scripted, streams):
    def ending(server, **fields):
        message = create(server, streams, **fields)
        return "".join(block.text for block in message.content), message.stop_reason, message.stop_sequence

    assert ending(server) == ("", "end_turn", None)
    assert ending(server.script("a", "b", "c")) == ("abc", "end_turn", None)
    assert ending(server, max_tokens=2) == ("ab", "max_tokens", None)
    assert ending(server, stop_sequences=["x", "bc"]) == ("a", "stop_sequence", "bc")
    assert ending(server.script("a", "a", loops=True)) == ("aa", "loop", None)
    assert ending(scripted(context=64).script(*"a" * 64))[1] == "model_context_window_exceeded"


def test_a_call_that_is_cut_off_is_not_to_be_run(server, streams):
    tokens = pieces(written_call("tide", town="Llanfairpwllgwyngyll"))
    message = create(server.script(*tokens), streams, tools=[TOOL], max_tokens=len(tokens) - 8)
    assert (message.stop_reason, [block.type for block in message.content]) == ("max_tokens", ["text"])
    assert "A call of tide was cut off" in message.content[0].text


def test_silence_is_filled_with_ping_events(server):
    with server.script("a", hold_at=0).open("/v1/messages", {"messages": HELLO, "stream": True}) as response:
        events = [response.readline() + response.readline() + response.readline() for _ in range(3)]
        server.release()
        assert events.count(b'event: ping\ndata: {"type":"ping"}\n\n') >= 2
        assert b"message_stop" in response.read()


def test_a_failure_in_mid_reply_is_an_error(server, streams):
    with pytest.raises(anthropic.APIStatusError, match="the tide turned"):
        create(server.script("a", error="the tide turned"), streams)


def test_an_overflow_has_both_known_phrases(scripted, streams):
    server, long = scripted(context=64), [say("user", "a" * 100)]
    with pytest.raises(anthropic.BadRequestError) as caught:
        create(server, streams, messages=long)
    count = server.json("/v1/messages/count_tokens", {"messages": long})["input_tokens"]
    error = caught.value.body["error"]
    assert error["message"].startswith(f"prompt is too long: {count} tokens > 63 maximum")
    assert "exceeds the available context size" in error["message"]
    assert (error["type"], error["n_prompt_tokens"], error["n_ctx"]) == ("exceed_context_size_error", count, 64)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": None}, "'messages' is required"),
        ({"messages": []}, "'messages' must not be empty"),
        ({"messages": [say("tool", "x")]}, "messages[0].role"),
        ({"messages": [say("user", 5)]}, "messages[0].content"),
        ({"messages": [say("user", [{"type": "text"}])]}, "messages[0].content[0].text"),
        ({"messages": [say("user", [use("a", "Ys")])]}, "needs the role 'assistant'"),
        ({"messages": [say("user", [text("Look:"), IMAGE])]}, "'messages[0].content[1]' is not text (image)"),
        ({"messages": [say("user", [PDF])]}, "'messages[0].content[0]' is not text (document)"),
        ({"messages": [say("user", [{"type": "smell"}])]}, "is 'smell'"),
        ({"tools": [{"type": "computer_20250124", "name": "computer"}]}, "tools[0].type"),
        ({"output_config": {"task_budget": {"type": "tokens", "total": 9}}}, "output_config.task_budget"),
        ({"system": 5}, "system"),
        ({"stop_sequences": [5]}, "stop_sequences[0]"),
        ({"tools": [{"name": "n" * 257}]}, "tools[0].name"),
        ({"tools": [TOOL | {"input_schema": []}]}, "tools[0].input_schema"),
        ({"tools": [TOOL], "tool_choice": {"type": "some"}}, "tool_choice.type"),
        ({"tools": [TOOL], "tool_choice": {"type": "tool", "name": "web_search"}}, "web_search"),
        ({"thinking": {"type": "hard"}}, "thinking.type"),
        ({"thinking": {"type": "enabled", "budget_tokens": -1}}, "thinking.budget_tokens"),
        ({"output_format": {"type": "json_schema"}}, "output_format.schema"),
        ({"output_config": {"format": {"type": "xml"}}}, "output_config.format.type"),
        ({"mcp_servers": [{"type": "url", "name": "x"}]}, "mcp_servers"),
    ],
)
def test_a_bad_request_is_named(server, fields, named):
    assert named in complaint(server, "/v1/messages", {"messages": HELLO, "max_tokens": 10} | fields)
