"""OpenAI's Responses API, through its own package."""

import json
from typing import Literal

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from protocols import COAST, TEMPLATE, TIDE, chat_prompt, complaint, past_call, pieces, say, written_call
from pydantic import BaseModel, TypeAdapter

FUNCTION = {"type": "function", **TIDE}
SEA = {"type": "namespace", "name": "sea", "description": "All about the sea.", "tools": [FUNCTION]}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin Patch" /.+/'}
PATCHER = {"type": "custom", "name": "apply_patch", "description": "Edits files.", "format": GRAMMAR}
TOOLS = [{"type": "web_search"}, FUNCTION, SEA, PATCHER]
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
PATCH = '*** Begin Patch\n+print("é\\n")\n*** End Patch'
CALLS = [
    written_call("tide", town="Brest"),
    written_call("sea__tide", town="Ys"),
    written_call("apply_patch", input=PATCH),
]
THOUGHT = "<think>\nHmm.\n</think>"
EVERYTHING = f"{THOUGHT}\n\nI will look.\n" + "\n".join(CALLS)


def text(words, kind="input_text"):
    return {"type": kind, "text": words}


def create(server, streams=False, **fields):
    fields = {"model": "any", "input": "Hello", "temperature": 0} | fields
    with server.openai() as client:
        if not streams:
            return client.responses.create(**fields)
        with client.responses.stream(**fields) as stream:
            return [event.response for event in stream if hasattr(event, "response")][-1]


def prompt_of(server, **fields):
    create(server, **fields)
    return server.seen()["prompt"]


def offered(server, **fields):
    tools = prompt_of(server, **fields).partition("<tools>")[2].partition("</tools>")[0]
    return {tool["function"]["name"]: tool["function"] for tool in json.loads(tools)}


@pytest.fixture
def server(scripted):
    return scripted(template=TEMPLATE, ping_ms=10_000)  # the package wants `response.created` before any ping


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streams(request):
    return request.param


def test_a_reply_is_the_chat_apis(smol_server, streams):
    question = "What is the capital of France?"
    body = {"messages": [say("system", "Be brief."), say("user", question)], "max_tokens": 12, "temperature": 0}
    chat = smol_server.json("/v1/chat/completions", body)
    response = create(smol_server, streams, instructions="Be brief.", input=question, max_output_tokens=12)
    assert response.output_text == chat["choices"][0]["message"]["content"]
    assert "Paris" in response.output_text
    assert response.usage.total_tokens == chat["usage"]["total_tokens"]
    assert response.usage.input_tokens_details.cached_tokens >= response.usage.input_tokens - 1


def test_the_real_model_fills_a_class(smol_server):
    class Coast(BaseModel):
        town: Literal["Brest", "Dover"]

    fields = {"model": "any", "input": "Name a port.", "text_format": Coast, "temperature": 0, "max_output_tokens": 60}
    with smol_server.openai() as client, client.responses.stream(**fields) as stream:
        streamed = stream.get_final_response().output_parsed
        assert isinstance(streamed, Coast)
        assert client.responses.parse(**fields).output_parsed == streamed


def test_the_real_model_calls_a_function_of_a_namespace(smol_server, streams):
    tools = [SEA | {"tools": [FUNCTION | {"parameters": COAST}]}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "max_output_tokens": 80}
    [call] = create(smol_server, streams, **fields).output
    assert (call.namespace, call.name, call.status) == ("sea", "tide", "completed")
    assert json.loads(call.arguments) in ({"town": "Brest"}, {"town": "Dover"})


def test_reasoning_text_and_calls_are_items(server, streams):
    response = create(server.script(*pieces(EVERYTHING), cached_tokens=5), streams, tools=TOOLS)
    reasoning, message, plain, grouped, custom = response.output
    assert (reasoning.content[0].text.strip(), message.content[0].text.strip()) == ("Hmm.", "I will look.")
    assert (plain.namespace, plain.name, json.loads(plain.arguments)) == (None, "tide", {"town": "Brest"})
    assert (grouped.namespace, grouped.name, json.loads(grouped.arguments)) == ("sea", "tide", {"town": "Ys"})
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "apply_patch", PATCH)
    assert len({plain.call_id, grouped.call_id, custom.call_id}) == 3
    assert response.status == "completed"
    usage = response.usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (len(server.seen()["tokens"]), 5)
    assert usage.output_tokens == len(pieces(EVERYTHING)) + 1
    assert 0 < usage.output_tokens_details.reasoning_tokens <= len(pieces(THOUGHT))


def test_events_are_well_formed_and_add_up(server):
    body = {"input": "Hello", "tools": TOOLS}
    Response.model_validate(server.script(*pieces(EVERYTHING)).json("/v1/responses", body))
    events = [event for event in server.events("/v1/responses", body) if event["type"] != "keepalive"]
    TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))

    def item(stream, has_part=False):
        steps = [f"{stream}.delta", f"{stream}.done"]
        steps = ["content_part.added", *steps, "content_part.done"] if has_part else steps
        return ["output_item.added", *steps, "output_item.done"]

    names = [event["type"].removeprefix("response.") for event in events]
    assert [name for name, before in zip(names, [None, *names], strict=False) if name != before] == [
        *["created", "in_progress"],
        *item("reasoning_text", has_part=True),
        *item("output_text", has_part=True),
        *item("function_call_arguments") * 2,
        *item("custom_tool_call_input"),
        "completed",
    ]
    for index, final in enumerate(events[-1]["response"]["output"]):
        added, *middle, done = (event for event in events if event.get("output_index") == index)
        assert done["item"] == final
        assert {event["item_id"] for event in middle} == {added["item"]["id"]} == {final["id"]}
        whole = final.get("arguments") or final.get("input") or final["content"][0]["text"]
        assert "".join(event.get("delta", "") for event in middle) == whole


def test_a_reply_can_be_sent_back(server):
    output = create(server.script(*pieces(EVERYTHING)), tools=TOOLS).output
    results = [{"type": f"{call.type}_output", "call_id": call.call_id, "output": "done"} for call in output[2:]]
    prompt = prompt_of(server, tools=TOOLS, input=[say("user", "Hello"), *output, *results])
    assert prompt.count("<|im_start|>assistant") == 2
    for part in ["Hmm.", "I will look.", *CALLS[:2], json.dumps({"input": PATCH}, ensure_ascii=False)]:
        assert part in prompt
    assert f"sea__tide {output[3].call_id}: done" in prompt


def test_a_conversation_becomes_the_chat_apis(server):
    items = [
        {"type": "message", **say("developer", [text("Two.")])},
        say("user", [text("Look:"), text("Here.")]),
        {"type": "web_search_call", "id": "w", "action": {"type": "search", "query": "tides"}},
        {"type": "reasoning", "summary": [text("A town.", "summary_text")], "content": None, "encrypted_content": "x"},
        say("assistant", [text("Wait.", "output_text")]),
        {"type": "function_call", "call_id": "a", "name": "tide", "arguments": '{"town": "Brest"}'},
        {"type": "function_call", "call_id": "b", "name": "tide", "arguments": '{"town": "Y'},
        {"type": "function_call_output", "call_id": "a", "output": [text("noon"), IMAGE]},
        {"type": "function_call_output", "call_id": "b", "output": "bad JSON"},
        say("developer", "Be brief."),
        say("user", "Well?"),
    ]
    calls = [past_call("a", "tide", town="Brest"), past_call("b", "tide", input='{"town": "Y')]
    expected = [
        say("system", "One."),
        say("developer", "Two."),
        say("user", "Look:\nHere."),
        say("assistant", '[web_search_call] {"action":{"type":"search","query":"tides"}}'),
        say("assistant", "Wait.", reasoning_content="A town.", tool_calls=calls),
        say("tool", "noon\n[image omitted]", tool_call_id="a", name="tide"),
        say("tool", "bad JSON", tool_call_id="b", name="tide"),
        say("system", "Be brief."),
        say("user", "Well?"),
    ]
    # What Codex sends with each request, and changes nothing.
    usual = {"store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "tool_choice": "auto"}
    prompt = prompt_of(server, instructions="One.", input=items, tools=[FUNCTION], text={"verbosity": "low"}, **usual)
    assert prompt == chat_prompt(server, expected, [TIDE])


def test_a_message_between_agents_is_the_users(server):
    def prompt(payload):
        content = [text("Task:"), {"type": "encrypted_content", "encrypted_content": payload}]
        item = {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": content}
        return prompt_of(server, input=[item])

    assert prompt("List the files.") == prompt_of(server, input="Task:\nList the files.")
    assert prompt("gAAAAABo") == prompt_of(server, input="Task:\n[encrypted content omitted]")


def test_a_finished_output_at_the_end_is_not_continued(server):
    output = create(server.script("Good")).output
    assert prompt_of(server, input=[say("user", "Hello"), *output]).endswith("Good<|im_end|>\n<|im_start|>assistant\n")


def test_every_kind_of_tool_is_offered_as_a_function(server):
    tools = offered(server, tools=[*TOOLS, SEA | {"name": "mcp__maps__"}])
    assert list(tools) == ["tide", "sea__tide", "apply_patch", "mcp__maps__tide"]
    assert tools["sea__tide"] == TIDE | {
        "name": "sea__tide",
        "description": f"All about the sea.\n\n{TIDE['description']}",
    }
    assert tools["apply_patch"]["parameters"]["required"] == ["input"]
    assert GRAMMAR["definition"] in tools["apply_patch"]["parameters"]["properties"]["input"]["description"]
    assert prompt_of(server, tools=[{"type": "web_search"}]) == prompt_of(server)

    more = {"type": "additional_tools", "role": "developer", "tools": [FUNCTION, PATCHER]}
    assert list(offered(server, tools=[FUNCTION], input=[more, say("user", "Hello")])) == ["tide", "apply_patch"]


def test_tool_choice(server):
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "custom", "name": "apply_patch"}]}
    assert list(offered(server, tools=TOOLS, tool_choice=allowed)) == ["apply_patch"]
    assert server.seen()["is_constrained"]
    create(server, tools=TOOLS, tool_choice={"type": "function", "namespace": "sea", "name": "tide"})
    assert server.seen()["is_constrained"]
    assert create(server.script(CALLS[0]), tools=TOOLS, tool_choice="none").output_text == CALLS[0]


def test_options_reach_the_request(server):
    assert "effort: high\nthinking: on" in prompt_of(server, reasoning={"effort": "high", "summary": "auto"})
    assert prompt_of(server, reasoning={"effort": "none"}).endswith("</think>\n\n")
    response = create(
        server, max_output_tokens=7, top_p=0.5, text={"format": {"type": "json_object"}}, metadata={"a": "b"}
    )
    seen = server.seen()
    assert (seen["max_tokens"], seen["top_p"], seen["is_constrained"]) == (7, 0.5, True)
    assert (response.max_output_tokens, response.top_p, response.metadata) == (7, 0.5, {"a": "b"})


def test_an_unfinished_reply_is_incomplete(server, streams):
    def ending(**fields):
        response = create(server, streams, tools=TOOLS, **fields)
        return response.status, response.incomplete_details.reason, [item.status for item in response.output]

    server.script("a", "a", loops=True)
    assert ending(max_output_tokens=1) == ("incomplete", "max_output_tokens", ["incomplete"])
    assert ending() == ("incomplete", "loop", ["incomplete"])
    server.script(*pieces(EVERYTHING))
    statuses = ["completed"] * 4 + ["incomplete"]
    assert ending(max_output_tokens=len(pieces(EVERYTHING)) - 10) == ("incomplete", "max_output_tokens", statuses)


def test_silence_is_filled_with_events_that_the_package_passes_over(scripted):
    server = scripted(ping_ms=2000).script("a", hold_at=0)
    with server.openai() as client, client.responses.stream(model="any", input="Hello") as stream:
        assert [next(stream).type for _ in range(3)] == ["response.created", "response.in_progress", "keepalive"]
        server.release()
        assert stream.get_final_response().output_text == "a"


def test_a_failure_in_mid_reply_is_reported(server):
    response = create(server.script("a", error="the tide turned"), streams=True)
    assert (response.status, response.error.code) == ("failed", "server_error")
    assert response.error.message == "the tide turned"
    with pytest.raises(openai.InternalServerError, match="the tide turned"):
        create(server)


def test_an_overflow_is_a_400(scripted, streams):
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size"):
        create(scripted(context=64), streams, input="a" * 100)


def test_codex_hears_of_an_overflow_in_the_stream(scripted):
    events = scripted(context=64).events("/v1/responses", {"input": "a" * 100}, {"originator": "codex_cli_rs"})
    assert (events[-1]["type"], events[-1]["response"]["error"]["code"]) == (
        "response.failed",
        "context_length_exceeded",
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"conversation": "conv_1"}, "'conversation'"),
        ({"prompt": {"id": "pmpt_1"}}, "'prompt'"),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"context_management": [{"type": "compaction"}]}, "context_management"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"max_output_tokens": -1}, "max_output_tokens"),
        ({"input": None}, "'input' is required"),
        ({"input": 5}, "'input' must be"),
        ({"input": []}, "no messages"),
        ({"input": [{"id": "msg_1"}]}, "'input[0]' is a reference"),
        ({"input": [{"type": "compaction"}]}, "'input[0].type' is 'compaction'"),
        ({"input": [say("user", [IMAGE])]}, "'input[0].content[0]' is not text (image)"),
        ({"input": [say("user", [{"type": "input_file", "file_id": "f"}])]}, "is not text (file)"),
        ({"input": [say("tool", "x")]}, "input[0].role"),
        ({"input": [{"type": "function_call", "name": "f", "arguments": "{}"}]}, "input[0].call_id"),
        ({"tools": [{"type": "function", "function": TIDE}]}, "tools[0].name"),
        ({"tools": [SEA, FUNCTION | {"name": "sea__tide"}]}, "both be called 'sea__tide'"),
        ({"tools": TOOLS, "tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"tools": TOOLS, "tool_choice": "always"}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
    ],
)
def test_a_bad_request_is_named(server, fields, named):
    assert named in complaint(server, "/v1/responses", {"input": "Hello"} | fields)
