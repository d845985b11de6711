"""Ollama's /api/chat and /api/generate, through its own package, on scripted replies."""

import json

import ollama
import pytest
from conftest import serve
from langchain_ollama import ChatOllama
from protocols import COAST, TEMPLATE, TIDE, chat_prompt, past_call, pieces, say, written_call
from test_llama_routes import FIM, with_markers

MODEL = "scripted"
HI = [say("user", "hi")]
TOOLS = [{"type": "function", "function": TIDE}]


@pytest.fixture
def server(scripted):
    return scripted(template=TEMPLATE)


def refusal(server, path, body, status=400, **options):
    response = server.request(path, body, **options)
    assert response.status == status, response.text
    (message,) = response.json().values()
    assert response.json() == {"error": message} and isinstance(message, str)
    return message


def test_a_chat_is_the_same_whole_and_streamed(server):
    client = server.script(*pieces("<think>Hm.</think>Good day, é")).ollama()
    whole = client.chat(MODEL, HI)
    assert (whole.model, whole.done, whole.done_reason) == (MODEL, True, "stop")
    assert (whole.message.role, whole.message.thinking, whole.message.content) == ("assistant", "Hm.", "Good day, é")
    assert (whole.prompt_eval_count, whole.eval_count) == (len(server.seen()["tokens"]), 11)
    assert whole.total_duration >= whole.load_duration > 0

    parts = list(client.chat(MODEL, HI, stream=True))
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True] and len(parts) > 3
    assert "".join(part.message.content for part in parts) == whole.message.content
    assert "".join(part.message.thinking or "" for part in parts) == "Hm."
    assert parts[-1].eval_count == whole.eval_count


def test_a_stream_is_the_default_and_holds_only_lines_of_json(scripted):
    server = scripted(ping_ms=5).script("a", "b", delay_ms=60)
    response = server.request("/api/generate", {"prompt": "hi"})
    assert response.headers["Content-Type"] == "application/x-ndjson"
    assert [line["response"] for line in response.lines()] == ["a", "b", ""]


def test_an_error_in_a_stream_is_its_last_line(server):
    client = server.script("a", error="the engine broke").ollama()
    parts = client.chat(MODEL, HI, stream=True)
    assert next(parts).message.content == "a"
    with pytest.raises(ollama.ResponseError, match="the engine broke"):
        next(parts)
    assert "the engine broke" in refusal(server, "/api/chat", {"messages": HI, "stream": False}, 500)
    assert refusal(server.script(refusal=503), "/api/chat", {"messages": HI}, 503)


def test_tool_calls_come_whole(server):
    text = "Let me see." + written_call("tide", town="Brest") + written_call("tide", town="Dover")
    client = server.script(*pieces(text)).ollama()
    streamed = [part.message for part in client.chat(MODEL, HI, tools=TOOLS, stream=True)]
    for messages in (streamed, [client.chat(MODEL, HI, tools=TOOLS).message]):
        calls = [(call.function.name, call.function.arguments) for m in messages for call in m.tool_calls or []]
        assert calls == [("tide", {"town": "Brest"}), ("tide", {"town": "Dover"})]
        assert "".join(message.content for message in messages) == "Let me see."

    cut = client.chat(MODEL, HI, tools=TOOLS, options={"num_predict": len(pieces(text)) - 7})
    assert (len(cut.message.tool_calls), cut.done_reason) == (1, "length")


def test_a_python_function_is_a_tool(server):
    def tide(town: str, days: int | str | None = None, ports: list[str] | None = None):
        """The time of high tide.

        Args:
            town: On the coast
        """

    reply = server.script(written_call("tide", town="Brest", days=2)).ollama().chat(MODEL, HI, tools=[tide])
    assert reply.message.tool_calls[0].function.arguments == {"town": "Brest", "days": 2}
    assert "On the coast" in server.seen()["prompt"]


def test_a_history_gives_the_prompt_of_the_chat_api(server):
    def call(number, name):
        return {"id": number, "function": {"name": name, "arguments": {"town": "Brest"}}}

    history = [
        say("SYSTEM", "Be brief."),
        *HI,
        say("assistant", "", thinking="Hm.", tool_calls=[call("a", "tide"), call("b", "wind")]),
        say("tool", "west", tool_name="wind"),
        say("tool", "noon", tool_call_id="a"),
    ]
    calls = [past_call("a", "tide", town="Brest"), past_call("b", "wind", town="Brest")]
    same = [
        say("system", "Be brief."),
        *HI,
        say("assistant", "", reasoning_content="Hm.", tool_calls=calls),
        say("tool", "noon", tool_call_id="a"),
        say("tool", "west", tool_call_id="b"),
    ]
    server.json("/api/chat", {"messages": history, "tools": TOOLS, "stream": False})
    assert server.seen()["prompt"] == chat_prompt(server, same, [TIDE])

    # The package drops the ids.
    server.ollama().chat(MODEL, [*history[:-1], say("tool", "noon", tool_name="tide")], tools=TOOLS)
    prompt = server.seen()["prompt"]
    assert 0 < prompt.index("noon") < prompt.index("west")


@pytest.mark.parametrize(
    ("think", "fields"),
    [
        (None, {}),
        (True, {"enable_thinking": True}),
        (False, {"enable_thinking": False}),
        ("low", {"reasoning_effort": "low"}),
    ],
)
def test_think_reaches_the_template(server, think, fields):
    server.ollama().chat(MODEL, HI, think=think)
    assert server.seen()["prompt"] == chat_prompt(server, HI, **fields)
    server.ollama().generate(MODEL, "hi", think=think)
    assert server.seen()["prompt"] == chat_prompt(server, HI, **fields)


def test_the_most_thinking_is_high_for_gpt_oss(scripted):
    server = scripted(template="Reasoning: {{ reasoning_effort }}<|channel|><|message|>{{ messages[-1].content }}")
    server.ollama().chat(MODEL, HI, think="low")
    assert server.seen()["prompt"].startswith("Reasoning: low")
    server.json("/api/chat", {"messages": HI, "think": "max", "stream": False})
    assert server.seen()["prompt"].startswith("Reasoning: high")


def test_a_model_that_cannot_think_says_so(scripted):
    server = scripted()
    assert "does not support thinking" in refusal(server, "/api/chat", {"messages": HI, "think": True})
    assert server.ollama().chat(MODEL, HI, think=False).done
    assert server.ollama().show(MODEL).capabilities == ["completion", "tools"]
    assert "thinking" in scripted(template=TEMPLATE).ollama().show(MODEL).capabilities


def test_options_reach_the_request(server):
    same = {"temperature": 0.5, "top_k": 3, "top_p": 0.75, "min_p": 0.25, "seed": 7, "stop": ["x"]}
    same |= {"repeat_penalty": 1.5, "presence_penalty": 0.5, "frequency_penalty": 0.25}
    neutral = {"mirostat": 0, "mirostat_tau": 5, "typical_p": 1, "num_thread": 2, "use_mmap": False, "unset": None}
    options = same | neutral | {"num_predict": 5, "repeat_last_n": 9, "draft_num_predict": 0}
    server.ollama().chat(MODEL, HI, options=options)
    assert server.seen().items() >= (same | {"max_tokens": 5, "penalty_window": 9, "speculate": False}).items()
    for unlimited in (0, -1, -2):
        server.ollama().generate(MODEL, "hi", options={"num_predict": unlimited})
        assert server.seen()["max_tokens"] is None


def test_num_ctx_bounds_the_reply_and_nothing_is_cut(scripted):
    server = scripted(context=64).script(*"abcdefgh")
    reply = server.ollama().generate(MODEL, "hello", raw=True, options={"num_ctx": 10})
    assert (reply.prompt_eval_count + reply.eval_count, reply.done_reason) == (10, "length")
    body = {"prompt": "x" * 20, "raw": True, "options": {"num_ctx": 10}}
    assert "raise 'options.num_ctx'" in refusal(server, "/api/generate", body)
    body = {"prompt": "x" * 70, "raw": True, "truncate": True, "options": {"num_ctx": 4096}}
    assert "context size of 64, and 'truncate' is not supported" in refusal(server, "/api/generate", body)


def test_generate_takes_a_system_message_a_context_or_a_raw_prompt(server):
    client = server.script("a", "b").ollama()
    first = client.generate(MODEL, "hi", system="Be brief.")
    seen = server.seen()
    assert seen["prompt"] == chat_prompt(server, [say("system", "Be brief."), *HI])
    assert first.response == "ab" and first.context[: -first.eval_count] == seen["tokens"]

    client.generate(MODEL, "more", context=first.context)
    assert server.seen()["tokens"][: len(first.context)] == first.context
    assert server.seen()["prompt"].endswith(chat_prompt(server, [say("user", "more")]))

    assert client.generate(MODEL, "as it is", raw=True).context is None
    assert server.seen()["prompt"] == "as it is"


@pytest.mark.parametrize(
    ("route", "fields", "complaint"),
    [
        ("chat", {"options": {"mirostat": 2}}, "'options.mirostat' is not supported"),
        ("chat", {"options": {"typical_p": 0.5}}, "'options.typical_p' is not supported"),
        ("chat", {"options": {"temprature": 0}}, "'options.temprature' is not one of"),
        ("chat", {"options": {"top_k": "many"}}, "'options.top_k' must be"),
        ("chat", {"options": {"num_ctx": -1}}, "'options.num_ctx' must not"),
        ("chat", {"options": []}, "'options' must be an object"),
        ("chat", {"format": "yaml"}, "'format' must be"),
        ("chat", {"think": "hard"}, "'think' must be"),
        ("chat", {"stream": "no"}, "'stream' must be"),
        ("chat", {"top_logprobs": 1}, "'top_logprobs' needs"),
        ("chat", {"logprobs": True, "top_logprobs": 21}, "'top_logprobs' must be from 0 to 20"),
        ("chat", {"messages": "hi"}, "'messages' must be an array"),
        ("chat", {"messages": [{"content": "hi"}]}, "'messages[0].role' is required"),
        ("chat", {"messages": [say("user", "hi", images=["AA=="])]}, "'messages[0].images[0]' is not text (image)"),
        ("chat", {"images": ["AA=="]}, "'images' belongs in a message"),
        ("chat", {"messages": [], "prompt": "hi"}, "'prompt' belongs to /api/generate"),
        ("chat", {"tools": [{"function": {}}]}, "'tools[0].function.name' is required"),
        ("chat", {"model": "m" * 1025}, "'model' may have 1024 bytes"),
        *[("chat", {"keep_alive": bad}, "'keep_alive' must be") for bad in ("5", "", "1d", "m", "1.2.3s", True)],
        ("generate", {"prompt": 5}, "'prompt' must be a string"),
        ("generate", {"prompt": "", "messages": HI}, "'messages' belongs to /api/chat"),
        ("generate", {"images": ["AA=="]}, "'images[0]' is not text (image)"),
        ("generate", {"template": "{{ .Prompt }}"}, "'template' is not supported"),
        ("generate", {"raw": True, "system": "x"}, "'system' cannot be combined with 'raw'"),
        ("generate", {"raw": True, "context": [1]}, "'context' cannot be combined with 'raw'"),
        ("generate", {"context": [10**9]}, "'context' may hold only"),
        ("generate", {"suffix": "x"}, "does not support insert"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(server, route, fields, complaint):
    body = {"messages": HI} if route == "chat" else {"prompt": "hi"}
    assert complaint in refusal(server, f"/api/{route}", body | fields)


def test_the_empty_fields_of_gos_client_are_absent(server):
    body = {"model": "", "prompt": "hi", "suffix": "", "system": "", "template": "", "format": "", "options": None}
    assert server.json("/api/generate", body | {"stream": False})["done_reason"] == "stop"
    assert (server.seen()["prompt"], server.seen()["is_constrained"]) == (chat_prompt(server, HI), False)


def test_every_refusal_has_ollamas_form(scripted):
    server = scripted()
    assert "not found" in refusal(server, "/api/chat", {"model": "llama3.2", "messages": HI}, 404)
    assert "JSON" in refusal(server, "/api/chat", b"{")
    assert "only POST" in refusal(server, "/api/chat", None, 405)
    assert "nothing at" in refusal(server, "/api/nothing", None, 404)
    assert "origin" in refusal(server, "/api/tags", None, 403, headers={"Origin": "https://example.com"})
    assert refusal(server, "/api/chat", b"", 413, headers={"Content-Length": str(1 << 30)})
    assert "API key" in refusal(scripted(api_keys=["secret"]), "/api/tags", None, 401)
    with pytest.raises(ollama.ResponseError, match="is for generation"):
        server.ollama().embed(MODEL, "hi")


def test_the_engine_gives_the_reply_of_the_chat_api_and_obeys_a_format(tiny):
    with serve(tiny, "-c", 256, "--no-models-autoload") as server:
        client, sampling = server.ollama(), {"temperature": 1, "seed": 3}
        body = sampling | {"messages": HI, "max_tokens": 12, "logprobs": True, "top_logprobs": 2}
        (expected,) = server.json("/v1/chat/completions", body)["choices"]
        fields = {"options": sampling | {"num_predict": 12}, "logprobs": True, "top_logprobs": 2}
        for parts in ([client.chat("tiny", HI, **fields)], list(client.chat("tiny", HI, stream=True, **fields))):
            assert "".join(part.message.content for part in parts) == expected["message"]["content"]
            scores = [(s.logprob, s.top_logprobs[1].logprob) for part in parts for s in part.logprobs or []]
            assert scores == [(s["logprob"], s["top_logprobs"][1]["logprob"]) for s in expected["logprobs"]["content"]]

        for raw in (False, True):
            reply = client.generate("tiny", "hi", raw=raw, format=COAST, options=sampling)
            assert json.loads(reply.response)["town"] in ("Brest", "Dover")
        reply = client.chat("tiny", HI, format="json", options=sampling | {"num_predict": 12})
        assert reply.message.content.lstrip().startswith("{")


def test_a_suffix_fills_in_the_middle(scripted, tiny, tmp_path):
    server = scripted(with_markers(tiny, tmp_path / "coder.gguf", FIM)).script("1")
    assert "insert" in server.ollama().show(MODEL).capabilities
    assert server.ollama().generate(MODEL, "a = ", suffix="\nb").response == "1"
    assert server.seen()["prompt"] == "<|fim_prefix|>a = <|fim_suffix|>\nb<|fim_middle|>"


def test_langchain_streams_reasons_and_calls_tools(server):
    model = ChatOllama(model=MODEL, base_url=server.url, reasoning=True, client_kwargs={"trust_env": False})
    server.script(*pieces("<think>Hm.</think>Good day"))
    reply = model.invoke("hi")
    assert (reply.content, reply.additional_kwargs["reasoning_content"]) == ("Good day", "Hm.")
    assert "".join(chunk.content for chunk in model.stream("hi")) == "Good day"
    server.script(*pieces(written_call("tide", town="Brest")))
    (call,) = model.bind_tools(TOOLS).invoke("hi").tool_calls
    assert (call["name"], call["args"]) == ("tide", {"town": "Brest"})
