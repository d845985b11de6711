"""Tool calls and reasoning in each model's format, from a scripted reply to the `openai` package and back."""

import collections
import contextlib
import json
from dataclasses import dataclass

import pytest
from conftest import ROOT

SHARED = ROOT.parent / "shared/data/chat-templates"
QUESTION = [{"role": "user", "content": "When is high tide?"}]
PARAMETERS = {"type": "object", "properties": {"port": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"The {name}.", "parameters": PARAMETERS}}
    for name in ("tide", "wind")
]
ARGUMENTS = {"days": 2, "port": "Tromsø"}


def small_template(call, opening="<|im_start|>{{ m.role }}\n", prompt="<|im_start|>assistant\n"):
    """`call` writes the function `f` of one call."""
    return (
        "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}"
        + opening
        + "{{ m.content }}{% for c in m.tool_calls %}{% set f = c.function %}"
        + call
        + "{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}"
        + prompt
        + "{% endif %}"
    )


@dataclass
class Format:
    template: str
    call: str  # of the tool NAME with ARGUMENTS
    thought: str | None  # the reasoning "Look it up."
    real: str | None = None


JSON_CALL = '<tool_call>\n{"name": "NAME", "arguments": {"days": 2, "port": "Tromsø"}}\n</tool_call>'
THINK = "<think>\nLook it up.\n</think>\n\n"
PLAIN = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>"
FORMATS = {
    "qwen-json": Format(
        small_template("<tool_call>\n{{ f | tojson }}\n</tool_call>"), JSON_CALL, THINK, "Qwen-Qwen3-0.6B"
    ),
    "qwen-xml": Format(
        small_template(
            "<tool_call><function={{ f.name }}>{% for k, v in f.arguments.items() %}"
            "<parameter={{ k }}>{{ v }}</parameter>{% endfor %}</function></tool_call>"
        ),
        "<tool_call>\n<function=NAME>\n<parameter=days>\n2\n</parameter>\n<parameter=port>\nTromsø\n</parameter>\n"
        "</function>\n</tool_call>",
        None,
        "Qwen3-Coder",
    ),
    "llama-3": Format(
        small_template(
            '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}',
            opening="<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n",
            prompt="<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        '{"name": "NAME", "parameters": {"days": 2, "port": "Tromsø"}}',
        None,
        "meta-llama-Llama-3.1-8B-Instruct",
    ),
    "gemma-4": Format(
        small_template(
            "<|tool_call>call:{{ f.name }}{{ f.arguments }}<tool_call|>",
            opening="<|turn>{{ m.role }}\n{% if m.thinking %}<|channel>thought\n{{ m.thinking }}<channel|>{% endif %}",
            prompt="<|turn>model\n",
        ),
        '<|tool_call>call:NAME{days:2,port:<|"|>Tromsø<|"|>}<tool_call|>',
        "<|channel>thought\nLook it up.\n<channel|>",
        "google-gemma-4-31B-it",
    ),
    "gpt-oss": Format(
        small_template(
            "<|channel|>commentary to=functions.{{ f.name }}<|message|>{{ f.arguments | tojson }}",
            opening="<|start|>{{ m.role }}<|message|>",
            prompt="<|start|>assistant",
        ),
        '<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{"days": 2, "port": "Tromsø"}',
        "<|channel|>analysis<|message|>Look it up.<|end|><|start|>assistant",
        "openai-gpt-oss-120b",
    ),
    "mistral": Format(
        small_template("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"),
        '[TOOL_CALLS]NAME[ARGS]{"days": 2, "port": "Tromsø"}',
        None,
        "mistralai-Ministral-3-14B-Reasoning-2512",
    ),
    "mistral-list": Format(
        small_template(
            "[TOOL_CALLS][{{ f | tojson }}]{% if c.id | length != 9 %}{{ raise_exception('id') }}{% endif %}",
            opening="{% if m.role == 'tool' and m.tool_call_id != loop.previtem.tool_calls[0].id %}"
            "{{ raise_exception('id') }}{% endif %}",
        ),
        '[TOOL_CALLS][{"name": "NAME", "arguments": {"days": 2, "port": "Tromsø"}, "id": "a1b2c3d4e"}]',
        None,
    ),
    "smollm3": Format("{% if xml_tools %}{{ xml_tools }} in <tool_call> tags{% endif %}" + PLAIN, JSON_CALL, THINK),
    "phi-4": Format(
        "{% if messages[0].tools %}<|tool|>{{ messages[0].tools }}<|/tool|>{% endif %}" + PLAIN,
        '<|tool_call|>[{"name": "NAME", "arguments": {"days": 2, "port": "Tromsø"}}]<|/tool_call|>',
        None,
    ),
    "generic": Format(
        PLAIN,
        JSON_CALL,
        THINK,
        "google-gemma-2-2b-it",
    ),
}


def call_of(tool, name="qwen-json"):
    return FORMATS[name].call.replace("NAME", tool)


def say(server, text):
    """Three bytes a token, so that markers and characters are cut."""
    data = text.encode()
    return server.script(*(data[i : i + 3] for i in range(0, len(data), 3)))


def summary(choice):
    message = choice.message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]
    return getattr(message, "reasoning_content", ""), message.content or "", calls, choice.finish_reason


def ask(server, messages=QUESTION, **options):
    """The whole reply's choice, once the package has added the streamed one up to the same."""
    completions = server.openai().chat.completions
    options = {"model": "any", "messages": messages, "tools": TOOLS, **options}
    reply = completions.create(**options)
    type(reply).model_validate(reply.to_dict(), strict=True)
    with completions.stream(**options) as stream:
        assert summary(stream.get_final_completion().choices[0]) == summary(reply.choices[0])
    return reply.choices[0]


@pytest.fixture
def qwen(scripted):
    return scripted(template=FORMATS["qwen-json"].template)


def real_template(name):
    if not (SHARED / f"{name}.jinja").exists():
        pytest.skip(f"the shared template {name}.jinja is absent")
    return (SHARED / f"{name}.jinja").read_text()


@pytest.mark.parametrize(
    ("name", "is_real"), [(name, False) for name in FORMATS] + [(name, True) for name in FORMATS if FORMATS[name].real]
)
def test_a_call_reaches_the_client_and_its_result_the_prompt(scripted, name, is_real):
    model = FORMATS[name]
    server = scripted(template=real_template(model.real) if is_real else model.template)
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    choice = ask(say(server, (model.thought or "") + call_of("tide", name)), extra_body=thinking)
    assert summary(choice) == ("Look it up." if model.thought else "", "", [("tide", ARGUMENTS)], "tool_calls")
    assert choice.message.content is None
    assert "The wind." in server.seen()["prompt"]
    assert ("You can call these tools" in server.seen()["prompt"]) == (name == "generic")

    result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "06:10"}
    final = "<|channel|>final<|message|>At ten past six." if name == "gpt-oss" else "At ten past six."
    choice = ask(say(server, final), [*QUESTION, choice.message, result])
    assert summary(choice) == ("", "At ten past six.", [], "stop")
    prompt = server.seen()["prompt"]
    assert prompt.index("Tromsø") < prompt.index("06:10")
    assert '\\"port\\"' not in prompt  # the arguments went to the template as an object


@pytest.mark.parametrize("is_one_token", [False, True])
def test_a_sentence_and_two_calls_stream_with_one_index_and_id_each(qwen, is_one_token):
    text = f"I will check both.\n{call_of('tide')}\n{call_of('wind')}"
    qwen.script(text) if is_one_token else say(qwen, text)
    assert summary(ask(qwen)) == ("", "I will check both.", [("tide", ARGUMENTS), ("wind", ARGUMENTS)], "tool_calls")

    chunks = qwen.events("/v1/chat/completions", {"messages": QUESTION, "tools": TOOLS})
    entries = [entry for chunk in chunks for entry in chunk["choices"][0]["delta"].get("tool_calls", [])]
    firsts = [entry for entry in entries if "id" in entry]
    assert [(entry["index"], entry["function"]["name"]) for entry in firsts] == [(0, "tide"), (1, "wind")]
    assert firsts[0]["id"] != firsts[1]["id"]
    assert all(isinstance(entry["function"]["arguments"], str) for entry in entries)
    assert (len(entries) == 2) == is_one_token


def test_a_call_inside_open_thinking_is_not_lost(qwen):
    choice = ask(say(qwen, f"<think>\nLook it up.\n{call_of('tide')}"))
    assert summary(choice) == ("Look it up.", "", [("tide", ARGUMENTS)], "tool_calls")


@pytest.mark.parametrize("text", ["<tool_call>\nnot JSON\n</tool_call>", "Almost <tool_", "<tool_call>"])
def test_text_that_does_not_parse_is_content(qwen, text):
    assert summary(ask(say(qwen, text))) == ("", text, [], "stop")


def test_a_call_that_is_cut_off_finishes_with_length(qwen):
    qwen.script('<tool_call>\n{"name": "tide", ', '"arguments": {"port": "Tro', 'msø"}}')
    choice = qwen.json("/v1/chat/completions", {"messages": QUESTION, "tools": TOOLS, "max_tokens": 2})["choices"][0]
    assert choice["finish_reason"] == "length"
    assert choice["message"]["tool_calls"][0]["function"]["arguments"].endswith('"Tro')


def runnable_calls(server, **limit):
    """What each API's package would hand to a tool, whole and streamed. A part that does not parse is no call."""
    openai, anthropic, found = server.openai(), server.anthropic(), []

    def parsed(texts):
        calls = []
        for text in texts:
            with contextlib.suppress(ValueError):
                calls.append(json.loads(text or "{}"))
        return calls

    chat = {"model": "any", "messages": QUESTION, "tools": TOOLS, **limit}
    message = openai.chat.completions.create(**chat).choices[0].message
    found.append(parsed(call.function.arguments for call in message.tool_calls or []))
    joined = collections.defaultdict(str)
    for chunk in openai.chat.completions.create(**chat, stream=True):
        for call in chunk.choices[0].delta.tool_calls or []:
            joined[call.index] += call.function.arguments
    found.append(parsed(joined.values()))

    tools = [{"name": "tide", "input_schema": PARAMETERS}]
    request = {"model": "any", "messages": QUESTION, "tools": tools, "max_tokens": 1000, **limit}
    with anthropic.messages.stream(**request) as stream:
        for reply in (anthropic.messages.create(**request), stream.get_final_message()):
            found.append([block.input for block in reply.content if block.type == "tool_use"])
            assert reply.stop_reason == ("max_tokens" if limit else "tool_use" if found[-1] else "end_turn")

    for tool in ({"type": "function", "name": "tide", "parameters": PARAMETERS}, {"type": "custom", "name": "tide"}):
        request = {"model": "any", "input": "When?", "tools": [tool], "max_output_tokens": limit.get("max_tokens")}
        events = openai.responses.create(**request, stream=True)
        streamed = [event.item for event in events if event.type == "response.output_item.done"]
        for items in (openai.responses.create(**request).output, streamed):
            calls = [item for item in items if item.type == "function_call"]
            assert all((call.status == "completed") == bool(parsed([call.arguments])) for call in calls)
            inputs = [{"port": item.input} for item in items if item.type == "custom_tool_call"]
            found.append(parsed(call.arguments for call in calls) + inputs)
    assert all(calls == found[0] for calls in found)
    return found[0]


def test_no_client_runs_a_call_that_is_garbled_cut_off_or_only_a_draft(qwen):
    def call(arguments):
        return f'<tool_call>\n{{"name": "tide", "arguments": {arguments}}}\n</tool_call>'

    good, bad = call('{"port": "Ys"}'), call('{"port": "print("hi")"}')
    assert runnable_calls(say(qwen, bad)) == []
    assert runnable_calls(say(qwen, f"{bad}\n{good}")) == [{"port": "Ys"}]
    assert runnable_calls(say(qwen, call('{"port": "Ys", "port": "Brest"}'))) == []
    assert runnable_calls(qwen.script(good, bad[:-24], bad[-24:]), max_tokens=2) == [{"port": "Ys"}]
    assert runnable_calls(say(qwen, f"<think>Perhaps {call_of('tide')} No.</think>{good}")) == [{"port": "Ys"}]
    assert runnable_calls(qwen.script(f"<think>Perhaps {good}", " No."), max_tokens=1) == []


def test_strict_binds_on_each_api(qwen):
    function = {"name": "tide", "parameters": PARAMETERS, "strict": True}
    requests = {
        "/v1/chat/completions": {"messages": QUESTION, "tools": [{"type": "function", "function": function}]},
        "/v1/messages": {"messages": QUESTION, "tools": [{"name": "tide", "input_schema": PARAMETERS, "strict": True}]},
        "/v1/responses": {"input": "When?", "tools": [{"type": "function", **function}]},
    }
    for route, body in requests.items():
        qwen.script("At six.").json(route, body)
        assert qwen.seen()["is_constrained"], route


def test_the_choice_of_tools(qwen):
    both = call_of("tide") + call_of("wind")
    assert summary(ask(say(qwen, both), tool_choice="none")) == ("", both, [], "stop")
    assert len(ask(qwen, parallel_tool_calls=False).message.tool_calls) == 1
    assert not qwen.seen()["is_constrained"]

    wind = {"type": "function", "function": {"name": "wind"}}
    only_wind = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [wind]}}
    for choice in ("required", wind, only_wind):
        ask(say(qwen, call_of("wind")), tool_choice=choice)
        assert qwen.seen()["is_constrained"]
    assert "The tide." not in qwen.seen()["prompt"]

    absent = {"type": "function", "function": {"name": "rain"}}
    response = qwen.request("/v1/chat/completions", {"messages": QUESTION, "tools": TOOLS, "tool_choice": absent})
    assert response.status == 400 and "rain" in response.text


def test_reasoning_is_counted_and_taken_back(scripted):
    server = scripted(template=FORMATS["gemma-4"].template)
    server.script("<|channel>thought\n", "Look", " it up.", "<channel|>", "At", " six.")
    reply = server.openai().chat.completions.create(model="any", messages=QUESTION)
    assert summary(reply.choices[0]) == ("Look it up.", "At six.", [], "stop")
    assert reply.usage.completion_tokens_details.reasoning_tokens == 3
    server.json("/v1/chat/completions", {"messages": [*QUESTION, reply.choices[0].message.to_dict(), *QUESTION]})
    assert "Look it up.<channel|>At six." in server.seen()["prompt"]
    for name in ("reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens"):
        server.json("/v1/chat/completions", {"messages": QUESTION, name: 5})
        assert server.seen()["is_constrained"]


@pytest.mark.parametrize("role", ["system", "developer"])
def test_qwens_template_takes_a_late_system_message(scripted, role):
    server = scripted(template=real_template("Qwen3.5-4B"))
    late = [{"role": "assistant", "content": "At six."}, {"role": role, "content": "Be brief."}]
    server.json("/v1/chat/completions", {"messages": [*QUESTION, *late, *QUESTION]})
    prompt = server.seen()["prompt"]
    assert prompt.index("At six.") < prompt.index("Be brief.")
