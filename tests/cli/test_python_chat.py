"""Python's tools, formats and reasoning, against the server's."""

import json
import re

import pytest
from conftest import serve
from edited_model import with_markers

import gguf
import hunch

HI = [{"role": "user", "content": "hi"}]
SCHEMA = {
    "type": "object",
    "properties": {"port": {"enum": ["Brest", "Cork"]}, "high": {"type": "boolean"}},
    "required": ["port", "high"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("tide", "wind")]
WIND = {"type": "function", "function": {"name": "wind"}}
FIXED = {"seed": 3, "max_tokens": 300, "temperature": 1.0}


@pytest.fixture(scope="module")
def engine(thinker):
    return hunch.Engine(thinker, threads=1)


@pytest.fixture(scope="module")
def server(thinker):
    with serve(thinker, "-t", 1, "--no-models-autoload") as running:
        yield running


def expect_the_servers(reply, server, messages, options):
    choice = server.json("/v1/chat/completions", {"messages": messages, **FIXED, **options})["choices"][0]
    for call, own in zip(choice["message"].get("tool_calls", []), reply.tool_calls, strict=True):
        call["id"] = own.id
    assert (reply.message, reply.finish_reason) == (choice["message"], choice["finish_reason"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"think": False},
        {"reasoning_budget": 5},
        {"reasoning_budget": 5, "json_schema": SCHEMA},
        {"think": False, "json_schema": {}},
        {"think": False, "grammar": 'root ::= "yes" | "no"'},
        {"think": False, "regex": "[0-9]{5}"},
        {"think": False, "tools": TOOLS},
        {"think": False, "tools": TOOLS, "tool_choice": "none"},
        {"think": False, "tools": TOOLS, "tool_choice": "required"},
        {"reasoning_budget": 5, "tools": TOOLS, "tool_choice": WIND, "parallel_tool_calls": False},
    ],
)
def test_a_reply_and_its_stream_are_the_servers(engine, server, options):
    reply = engine.generate(HI, **FIXED, **options)
    expect_the_servers(reply, server, HI, options)
    deltas = list(engine.stream(HI, speculate=False, **FIXED, **options).deltas())
    arguments = "".join(call.arguments_json for call in reply.tool_calls)
    for kind, whole in (("content", reply.content), ("reasoning", reply.reasoning), ("arguments", arguments)):
        assert "".join(each.text for each in deltas if each.kind == kind) == whole
    assert [each.text for each in deltas if each.kind == "call"] == [call.name for call in reply.tool_calls]


def test_a_call_is_parsed_and_its_result_goes_back(engine, server):
    options = {"think": False, "tools": TOOLS}
    reply = engine.generate(HI, tool_choice=WIND, parallel_tool_calls=False, **FIXED, **options)
    (call,) = reply.tool_calls
    assert (reply.finish_reason, call.name, set(call.arguments)) == ("tool_calls", "wind", {"port", "high"})
    messages = [*HI, reply.message, {"role": "tool", "tool_call_id": call.id, "content": "force 7"}]
    assert "force 7" in engine.model.render_chat(messages, TOOLS, think=False)
    expect_the_servers(engine.generate(messages, **FIXED, **options), server, messages, options)


def test_a_call_that_was_cut_off_has_no_arguments(engine):
    with engine.stream(HI, think=False, tools=TOOLS, tool_choice=WIND, speculate=False, **FIXED) as stream:
        next(each for each in stream.deltas() if each.kind == "arguments")
    assert stream.reply.finish_reason == "cancelled"
    with pytest.raises(ValueError):
        _ = stream.reply.tool_calls[0].arguments


def test_text_has_the_reasoning_and_content_has_the_answer_alone(engine):
    reply = engine.generate("hi", reasoning_budget=5, json_schema=json.dumps(SCHEMA), **FIXED)
    assert set(json.loads(reply.content)) == {"port", "high"}
    assert reply.reasoning and reply.text == engine.model.detokenize(reply.tokens) != reply.content
    direct = engine.generate("hi", template_kwargs={"enable_thinking": False}, **FIXED)
    assert (direct.reasoning, direct.tokens) == ("", engine.generate("hi", think=False, **FIXED).tokens)


def test_control_tokens_reach_the_parser_but_not_the_text(thinker, tmp_path):
    types = gguf.GGUFReader(thinker).fields["tokenizer.ggml.token_type"].contents()
    types[1:3] = [gguf.TokenType.CONTROL] * 2
    engine = hunch.Engine(with_markers(thinker, tmp_path / "m.gguf", ["<think>", "</think>"], add_token_types=types))
    stream = engine.stream("hi", reasoning_budget=5, regex="[0-9]{5}", **FIXED)
    assert "".join(stream) == stream.reply.text == engine.model.detokenize(stream.reply.tokens)
    assert 2 in stream.reply.tokens and re.fullmatch("[0-9]{5}", stream.reply.content)


def test_a_raw_prompt_takes_a_format(engine):
    reply = engine.generate([1, 2, 3], regex="[0-9]{5}", **FIXED)
    assert re.fullmatch("[0-9]{5}", reply.text) and reply.content == reply.text


def test_bad_options_are_refused(engine):
    for prompt, options, cause in [
        ([1], {"tools": TOOLS}, "needs a chat"),
        ("hi", {"regex": "a", "grammar": 'root ::= "a"'}, "only one"),
        ("hi", {"tools": TOOLS, "tool_choice": "wind"}, "tool_choice"),
        ("hi", {"tools": TOOLS, "tool_choice": {"name": "rain"}}, "rain"),
        ("hi", {"grammar": "root ::= other"}, "other"),
    ]:
        with pytest.raises(hunch.Error, match=cause):
            engine.generate(prompt, **options)
    for options in ({"think": "off"}, {"json_schema": dict}, {"tools": TOOLS[0]}):
        with pytest.raises(TypeError, match=next(iter(options))):
            engine.generate("hi", **options)
    assert engine.unfinished == 0
