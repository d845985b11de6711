"""SmolLM3-3B's reasoning, budgets, tools and drafter, on real weights, through the OpenAI and Anthropic packages."""

import json

import pytest
from conftest import fetched, replies, serve

pytestmark = pytest.mark.long

MODEL = "HuggingFaceTB/SmolLM3-3B"
SYSTEM = "Be brief."
SUM = "What is 17*3?"
TWO_CITIES = "What is the weather in Paris and in Tokyo?"
ONE_CITY = "What is the weather in Paris?"
REPORT = '{"celsius": 23, "sky": "cloudy"}'
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "get_weather", "description": "The current weather in a city."}
OPENAI_TOOLS = [{"type": "function", "function": {**WEATHER, "parameters": SCHEMA}}]
ANTHROPIC_TOOLS = [{**WEATHER, "input_schema": SCHEMA}]
MARKERS = ("<think>", "</think>", "<|im_", "<tool_call>", "</tool_call>", "user\n")


@pytest.fixture(scope="module")
def server(smol):  # which is its draft model
    with serve(fetched(MODEL), "-c", 2048, "--temp", 0, "--no-models-autoload") as running:
        yield running


def expect_clean(text):
    assert [marker for marker in MARKERS if marker in text] == [], text


def opening(question):
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]


def chat(server, messages, streams=False, **options):
    completions = server.openai().chat.completions
    options = {"model": "SmolLM3-3B", "messages": messages, "max_tokens": 160, **options}
    if not streams:
        return completions.create(**options).choices[0]
    with completions.stream(**options) as stream:
        return stream.get_final_completion().choices[0]


def message(server, messages, streams=False, **options):
    client = server.anthropic().messages
    options = {"model": "SmolLM3-3B", "system": SYSTEM, "messages": messages, "max_tokens": 160, **options}
    if not streams:
        return client.create(**options)
    with client.stream(**options) as stream:
        return stream.get_final_message()


@pytest.mark.parametrize(("budget", "streams"), [(25, False), (25, True), (0, False)])
def test_a_budget_closes_the_thought_and_the_answer_follows(server, budget, streams):
    choice = chat(server, opening(SUM), streams, extra_body={"reasoning_budget": budget})
    reasoning = getattr(choice.message, "reasoning_content", None) or ""
    assert ("51" in choice.message.content, choice.finish_reason) == (True, "stop")
    assert bool(reasoning) == (budget > 0)
    assert len(server.json("/tokenize", {"content": reasoning})["tokens"]) <= budget
    expect_clean(choice.message.content + reasoning)


@pytest.mark.parametrize("system", ["/no_think", "/think"])
def test_the_general_draft_model_guesses_its_text_and_changes_none(smol, system):
    question = (
        "--system",
        system,
        "--temp",
        0.6,
        "--seed",
        1,
        "-n",
        40,
        "Write a Python function that adds 1234 to x.",
    )
    [plain] = replies(fetched(MODEL), "--drafters", "none", *question)
    [drafted] = replies(MODEL, "--cold", "--tree-size", 3, "--draft-passes", 3, *question)
    assert drafted["ids"] == plain["ids"]
    assert drafted["timings"]["drafters"]["model"]["draft_n_accepted"] >= len(plain["ids"]) / 4


def test_a_thought_that_ends_by_itself_is_split_from_the_answer(server):
    choice = chat(server, opening("Say hello."), max_tokens=600)
    assert (bool(choice.message.reasoning_content), choice.finish_reason) == (True, "stop")
    assert "hello" in choice.message.content.lower()
    expect_clean(choice.message.content + choice.message.reasoning_content)


@pytest.mark.parametrize("streams", [False, True])
def test_anthropics_budget_gives_a_thinking_block_and_then_the_answer(server, streams):
    asked = [{"role": "user", "content": SUM}]
    reply = message(server, asked, streams, thinking={"type": "enabled", "budget_tokens": 25})
    assert ([block.type for block in reply.content], reply.stop_reason) == (["thinking", "text"], "end_turn")
    assert "51" in reply.content[1].text
    expect_clean(reply.content[0].thinking + reply.content[1].text)


@pytest.mark.parametrize("streams", [False, True])
def test_a_required_call_may_be_two(server, streams):
    choice = chat(
        server, opening(TWO_CITIES), streams, tools=OPENAI_TOOLS, tool_choice="required", reasoning_effort="none"
    )
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls]
    assert calls == [("get_weather", {"city": "Paris"}), ("get_weather", {"city": "Tokyo"})]
    assert choice.finish_reason == "tool_calls"


def test_the_tools_are_described_by_the_models_own_template(server):
    prompt = server.json("/apply-template", {"messages": opening(ONE_CITY), "tools": OPENAI_TOOLS})["prompt"]
    assert ("### Tools" in prompt, "<tools>" in prompt, "get_weather" in prompt) == (True, True, True)


def test_a_round_of_tool_use_through_openais_package(server):
    history, options = opening(ONE_CITY), {"tools": OPENAI_TOOLS, "reasoning_effort": "none"}
    first = chat(server, history, **options).message
    (call,) = first.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Paris"}
    history += [first, {"role": "tool", "tool_call_id": call.id, "content": REPORT}]
    answer = chat(server, history, **options)
    assert ("23" in answer.message.content, answer.finish_reason) == (True, "stop")
    expect_clean(answer.message.content)


@pytest.mark.parametrize("streams", [False, True])
def test_a_round_of_tool_use_through_anthropics_package(server, streams):
    history = [{"role": "user", "content": ONE_CITY}]
    options = {"tools": ANTHROPIC_TOOLS, "thinking": {"type": "disabled"}}
    first = message(server, history, streams, **options)
    (call,) = [block for block in first.content if block.type == "tool_use"]
    assert (call.name, call.input, first.stop_reason) == ("get_weather", {"city": "Paris"}, "tool_use")
    history += [
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": REPORT}]},
    ]
    answer = message(server, history, streams, **options)
    assert ("23" in answer.content[-1].text, answer.stop_reason) == (True, "end_turn")
    expect_clean(answer.content[-1].text)


def test_a_call_that_was_cut_off_is_not_runnable_and_the_conversation_goes_on(server):
    history, options = opening(ONE_CITY), {"tools": OPENAI_TOOLS, "reasoning_effort": "none"}
    whole = server.openai().chat.completions.create(model="SmolLM3-3B", messages=history, max_tokens=160, **options)
    cut = chat(server, history, max_tokens=whole.usage.completion_tokens - 5, **options)
    assert cut.finish_reason == "length"
    for call in cut.message.tool_calls or []:
        with pytest.raises(json.JSONDecodeError):
            json.loads(call.function.arguments)
    history += [cut.message, {"role": "user", "content": "Try again."}]
    assert chat(server, history, max_tokens=1, **options).finish_reason == "length"
