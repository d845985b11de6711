"""A conversation gives the same ids through each API, `hunch run`, `hunch teach`, Python and the C++ library."""

import json
import os
import subprocess
import sys

import pytest
from conftest import HUNCH, hunch, replies, serve, write_lines
from edited_model import START, edited
from protocols import COAST, TEMPLATE, TIDE, past_call, say

PLAIN = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
REPLY = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
ALTERNATE = (
    "{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}{% endfor %}"
)
TEMPLATES = {
    "with calls": TEMPLATE,
    "plain": PLAIN + REPLY,
    "alternating": ALTERNATE + PLAIN + REPLY,
}


def text(words):
    return {"type": "text", "text": words}


def result(call_id, content):
    return say("tool", content, tool_call_id=call_id)


def calls(*ids):
    return say("assistant", None, tool_calls=[past_call(each, "tide", town=each) for each in ids])


ASK = say("user", "Well?")
CUT = {"id": "a", "type": "function", "function": {"name": "tide", "arguments": '{"town": "Bre'}}
USE = {"type": "tool_use", "id": "a", "name": "tide", "input": {"town": "Ys"}}
FAILURE = {"type": "tool_result", "tool_use_id": "a", "content": [text("sunk"), {"type": "image"}], "is_error": True}
CONVERSATIONS = [
    [say("system", [text("One."), text("Two.")]), say("user", [text("a"), text("b")])],
    [ASK, ASK, say("assistant", "a"), say("assistant", "b"), say("system", "Late."), ASK],
    [say("assistant", "Welcome."), say("developer", "Be brief."), ASK],
    [ASK, calls("a", "b", "c"), result("c", "C"), result("a", "A"), result("b", [text("B"), {"type": "image"}])],
    [ASK, calls("a", "b"), ASK, result("b", "B"), result("x", "stray")],
    [ASK, say("assistant", None, tool_calls=[CUT]), result("a", "bad JSON"), ASK],
    [ASK, say("assistant", [{"type": "thinking", "thinking": "Hmm."}, text("So.")]), ASK],
    [ASK, say("assistant", [{"type": "reasoning", "summary": [text("Hmm.")]}, {"type": "thinking"}, text("So.")]), ASK],
    [ASK, say("assistant", ""), say("user", "cut here: \ud83d")],
    [ASK, say("assistant", [text("Wait."), USE]), say("user", [text("Now?"), FAILURE])],
    [ASK, say("assistant", "Dear")],  # a prefill, which `hunch teach` takes for a data set's own answer
]


def as_anthropics(messages):
    def blocks(message):
        content = message["content"]
        if message["role"] == "tool":
            return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
        return content or [
            {"type": "tool_use", "id": call["id"], "name": "tide", "input": call["function"]["arguments"]}
            for call in message.get("tool_calls", [])
        ]

    tool = {"name": "tide", "description": TIDE["description"], "input_schema": TIDE["parameters"]}
    turns = [say("user" if each["role"] == "tool" else each["role"], blocks(each)) for each in messages]
    return {"messages": turns, "tools": [tool]}


def as_responses(messages):
    def items(message):
        if message["role"] == "tool":
            return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
        made = message.get("tool_calls", [])
        return [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in made] or [message]

    return {"input": [item for each in messages for item in items(each)], "tools": [{"type": "function", **TIDE}]}


def as_chat(messages):
    return {"messages": messages, "tools": [{"type": "function", "function": TIDE}]}


SHAPES = {"/v1/chat/completions": as_chat, "/v1/messages": as_anthropics, "/v1/responses": as_responses}


@pytest.fixture(scope="module", params=TEMPLATES)
def model(request, tiny, tmp_path_factory):
    return edited(tiny, tmp_path_factory.mktemp("templated") / "model.gguf", TEMPLATES[request.param])


@pytest.fixture(scope="module")
def expected(model, scripted):
    server = scripted(model)
    return [server.json("/v1/chat/completions", as_chat(each)) and server.seen()["tokens"] for each in CONVERSATIONS]


def taught(model, folder, file, *flags):
    result = hunch("teach", "-m", model, "-f", file, "-o", folder, "-t", 1, *flags)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in next(folder.glob("*.jsonl")).read_text().splitlines()]


def in_python(model, expression, given):
    script = (
        f"import hunch, json, sys; model = hunch.Model(sys.argv[1]); given = json.load(sys.stdin); print({expression})"
    )
    env = os.environ | {"PYTHONPATH": str(HUNCH.parent / "python")}
    return json.loads(
        subprocess.check_output([sys.executable, "-c", script, model], input=json.dumps(given), text=True, env=env)
    )


def test_the_apis_agree(model, scripted, expected):
    server = scripted(model)
    for messages, ids in zip(CONVERSATIONS, expected, strict=True):
        for route, shape in SHAPES.items():
            server.json(route, shape(messages))
            assert server.seen()["tokens"] == ids, (route, server.seen()["prompt"])
        assert server.json("/apply-template", as_chat(messages))["prompt"] == server.seen()["prompt"]
        assert server.json("/v1/messages/count_tokens", as_anthropics(messages))["input_tokens"] == len(ids)


def test_run_and_teach_agree_with_them(model, expected, tmp_path):
    lines = [shape(messages) for shape in SHAPES.values() for messages in CONVERSATIONS]
    answers = replies(model, "-f", write_lines(tmp_path / "all.jsonl", lines), "-n", 0, "-t", 1)
    assert [each["prompt_ids"] for each in answers] == expected * len(SHAPES)
    lines = [shape(messages) for shape in SHAPES.values() for messages in CONVERSATIONS[:-1]]
    corpus = taught(model, tmp_path / "corpus", write_lines(tmp_path / "chats.jsonl", lines), "-n", 1)
    assert [each["prompt_ids"] for each in corpus] == expected[:-1] * len(SHAPES)


def test_python_agrees_with_them(model, expected):
    bodies = [as_chat(messages) for messages in CONVERSATIONS]
    assert in_python(model, "[model.tokenize_chat(**body) for body in given]", bodies) == expected


def test_the_library_agrees_with_them(model, expected):
    for messages, ids in zip(CONVERSATIONS, expected, strict=True):
        command = [HUNCH.parent / "tests/chat_ids", model, *map(json.dumps, as_chat(messages).values())]
        assert list(map(int, subprocess.check_output(command).split())) == ids


def test_a_tool_may_have_any_apis_shape(model, scripted, expected):
    server = scripted(model)
    for tool in (TIDE, *(shape([])["tools"][0] for shape in SHAPES.values())):
        body = {"messages": CONVERSATIONS[0], "tools": [tool]}
        for route in ("/v1/chat/completions", "/v1/messages"):
            server.json(route, body)
            assert server.seen()["tokens"] == expected[0]
        assert in_python(model, "model.tokenize_chat(**given)", body) == expected[0]


def test_share_gpts_calls_are_calls(tiny, tmp_path):
    functions = [{"name": "tide", "arguments": {"town": town}} for town in "ab"]
    turns = [("human", "Well?"), ("function_call", json.dumps(functions)), ("observation", "A"), ("observation", "B")]
    lines = [
        {"conversations": [{"from": role, "value": value} for role, value in turns], "tools": json.dumps([TIDE])},
        as_chat([ASK, calls("a", "b"), result("a", "A"), result("b", "B")]),
    ]
    first, second = replies(tiny, "-f", write_lines(tmp_path / "p.jsonl", lines), "-n", 0, "-t", 1)
    assert first["prompt_ids"] == second["prompt_ids"]


def test_a_raw_prompt_starts_with_one_bos(tiny, scripted, tmp_path):
    model = edited(tiny, tmp_path / "bos.gguf", PLAIN, adds_bos=True)
    server = scripted(model)
    ids = [START, ord("a")]
    for prompt in ("a", "<|im_start|>a"):
        for route in ("/v1/completions", "/completion"):
            server.json(route, {"prompt": prompt})
            assert server.seen()["tokens"] == ids
        assert replies(model, "--raw", prompt, "-n", 0, "-t", 1)[0]["prompt_ids"] == ids
        assert in_python(model, "model.tokenize(given)", prompt) == ids
    server.json("/completion", {"prompt": [START, *ids]})  # ids are taken as they are
    assert server.seen()["tokens"] == [START, *ids]


def test_a_line_gets_the_servers_reply(tiny, tmp_path):
    common = {"messages": [ASK], "seed": 3, "temperature": 1}
    tools = [{"type": "function", "function": TIDE | {"parameters": COAST}}]
    lines = [
        common | {"system": "Be brief.", "max_tokens": 5, "logit_bias": {"257": -100}},
        common | {"response_format": {"type": "json_schema", "json_schema": {"schema": COAST}}},
        common | {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False},
    ]
    with serve(tiny, "-c", 2048, "-t", 1) as server:
        served = [server.json("/v1/chat/completions", line) for line in lines]
    file = write_lines(tmp_path / "p.jsonl", lines)
    answers = replies(tiny, "-f", file, "-n", 900, "-t", 1)
    assert [len(each["ids"]) for each in answers] == [each["usage"]["completion_tokens"] for each in served]
    brief, town, call = (each["choices"][0]["message"] for each in served)
    assert (answers[0]["text"], len(answers[0]["ids"])) == (brief["content"], 5)
    assert bytes(answers[0]["prompt_ids"][1:17]) == b"system\nBe brief."
    assert answers[1]["text"] == town["content"]
    assert answers[2]["message"]["tool_calls"][0]["function"] == call["tool_calls"][0]["function"]
    corpus = taught(tiny, tmp_path / "corpus", file)
    assert [(each["prompt_ids"], each["ids"]) for each in corpus] == [(a["prompt_ids"], a["ids"]) for a in answers]


def test_a_job_is_another_only_if_a_line_asks_for_something_else(tiny, tmp_path):
    def code(**fields):
        lines = [{"messages": [ASK | {"weight": 1} if fields else ASK], **fields}, {"turns": ["a", "b"], **fields}]
        file = write_lines(tmp_path / "p.jsonl", lines)
        return hunch("teach", "-m", tiny, "-f", file, "-o", tmp_path / "corpus", "-n", 2, "-t", 1).returncode

    assert code() == code(source="a data set", system="", max_tokens=2) == 0
    assert code(system="Be brief.") == code(max_tokens=1) == code(temperature=1) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"messages": [say("user", [{"type": "image_url"}])]}, "line 1: 'messages[0].content[0]' is not text"),
        ({"prompt": "<image> What is this?", "images": ["a.jpg"]}, "line 1: 'images' is not supported"),
        ({"prompt": "a", "n": 2}, "line 1: 'n' is not supported"),
    ],
)
def test_what_the_server_refuses_is_refused_by_line(tiny, tmp_path, line, cause):
    file = write_lines(tmp_path / "p.jsonl", [line])
    for command in (["run", "--json"], ["teach", "-o", tmp_path / "corpus"]):
        result = hunch(*command, "-m", tiny, "-f", file)
        assert result.returncode != 0 and cause in result.stderr
