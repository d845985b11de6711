"""Records hashes of the prompts that the makers' templates write for seeded chats, in tests/data/ollama_prompts.json.

    python scripts/ollama_prompts.py FOLDER

FOLDER holds each maker's template as NAME.jinja, for the names of SOURCES. Needs Jinja2.
"""

import hashlib
import json
import random
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

Object = dict[str, Any]

RECORD = Path(__file__).parent.parent / "tests/data/ollama_prompts.json"
NOW = "2026-01-31T09:30:00"
CHATS = 60

SOURCES = {
    "gemma3": "google/gemma-3-4b-it",
    "gemma4-small": "google/gemma-4-E2B-it, of July 2026",
    "gemma4-large": "google/gemma-4-31B-it, of July 2026",
    "harmony": "openai/gpt-oss-120b",
    "mistral-v7": "generate_chat_template of mistral-common, without a default system message",
    "mistral-v11": "the same",
    "mistral-v13": "mistralai/Ministral-3-14B-Reasoning-2512, without its default system message",
    "qwen3.5": "Qwen/Qwen3.5-4B",
    "qwen3.8": "Qwen3.8's, as Ollama's tests have it",
    "nemotron-3-nano": "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
    "glm-4.7": "zai-org/GLM-4.7-Flash",
    "lfm2": "LiquidAI/LFM2.5-8B-A1B",
}

TEXTS = ["Hello", " two\nlines \n", 'a "quoted" <b>é</b>', "<think>\nhm\n</think>\n\nyes", "<|channel>x<channel|> so"]
VALUES = ["text", "two\nlines", 3, 1.5, True, None, [1, "a"], {"k": [False], "A": {}}]
SCHEMAS: list[Object] = [
    {"type": "string", "description": " A place "},
    {"type": "string", "enum": ["c", "f"], "default": "c"},
    {"type": "string", "nullable": True},
    {"type": "integer", "default": 3, "minimum": 0},
    {"type": "boolean"},
    {"type": ["string", "null"]},
    {"type": "array"},
    {"type": "array", "items": {"type": "string", "enum": ["x"]}, "nullable": True},
    {"type": "array", "items": {"type": ["number", "null"]}},
    {"type": "array", "items": {"type": "object", "properties": {"type": {"type": "number"}}, "required": ["type"]}},
    {"type": "object"},
    {"type": "object", "additionalProperties": {"type": "string"}},
    {"type": "object", "properties": {"b": {"type": "number"}, "a": {"type": "boolean"}}, "required": ["a"]},
    {"oneOf": [{"type": "string", "description": "A name", "default": "n"}, {"type": "object"}], "default": "n"},
    {"anyOf": [{"type": "string"}, {"type": "null"}]},
]
SWITCHES: dict[str, list[Any]] = {
    "enable_thinking": [True, False],
    "preserve_thinking": [True, False],
    "clear_thinking": [False],
    "truncate_history_thinking": [False],
    "reasoning_effort": ["low", "medium"],
}


def seeded_tool(dice: random.Random, name: str) -> Object:
    members = {key: dice.choice(SCHEMAS) for key in dice.sample(["where", "Unit", "n", "type"], dice.randrange(5))}
    parameters = {"type": "object", "properties": members} | ({"required": [*members][:2]} if members else {})
    return {"type": "function", "function": {"name": name, "description": dice.choice(TEXTS), "parameters": parameters}}


def seeded_turns(dice: random.Random, has_tools: bool, has_parallel_calls: bool) -> list[Object]:
    """A question, some calls with their results, and the answer."""

    def reply(content: str) -> Object:
        thought = dict.fromkeys(["reasoning_content", "thinking", "reasoning"], dice.choice(TEXTS[:3]))
        return {"role": "assistant", "content": content} | (thought if dice.random() < 0.5 else {})

    turns: list[Object] = [{"role": "user", "content": dice.choice(TEXTS[:3])}]
    for _ in range(dice.randrange(3) * has_tools):
        calls: list[Object] = []
        for name in ["find", "add"][: dice.randint(1, 1 + has_parallel_calls)]:
            arguments = {key: dice.choice(VALUES) for key in ["where", "Unit"][: dice.randrange(3)]}
            function = {"name": name, "arguments": arguments}
            calls.append({"id": f"c{dice.randrange(10**8):08}", "type": "function", "function": function})
        turns.append(reply("") | {"tool_calls": calls})
        if "thinking" not in turns[-1]:
            turns[-1]["content"] = dice.choice(["", "Let me see."])
        for call in calls:
            names = {"name": call["function"]["name"], "tool_call_id": call["id"]}
            turns.append({"role": "tool", "content": dice.choice(TEXTS[:3])} | names)
    return [*turns, reply(dice.choice(TEXTS))]


def seeded_context(name: str, seed: int) -> Object:
    """A template's variables, in the shapes that hunch gives them."""
    dice = random.Random(seed)
    has_tools = dice.random() < 0.7 and name != "gemma3"
    messages = [{"role": "system", "content": dice.choice(TEXTS[:3])}] * dice.randrange(2)
    for _ in range(dice.randint(1, 3)):
        messages += seeded_turns(dice, has_tools, has_parallel_calls=name != "harmony")
    goes_on = dice.random() < 0.8
    return {
        "messages": messages[:-1] if goes_on else messages,
        "tools": [seeded_tool(dice, each) for each in ("find", "add")] if has_tools else None,
        "add_generation_prompt": goes_on,
        "bos_token": "<s>",
        "eos_token": "</s>",
    } | {switch: dice.choice(values) for switch, values in SWITCHES.items() if dice.random() < 0.4}


def hash_of(prompt: str) -> str:
    return hashlib.sha256(prompt.encode()).hexdigest()[:8]


def compiled(source: str) -> Template:
    """As transformers sets Jinja2 up."""

    def refuse(message: str) -> None:
        raise TemplateError(message)

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = lambda value, ensure_ascii=False: json.dumps(value, ensure_ascii=ensure_ascii)
    jinja.globals |= {"raise_exception": refuse, "strftime_now": datetime.fromisoformat(NOW).strftime}
    return jinja.from_string(
        source.replace("{%- generation -%}", "{#- -#}").replace("{%- endgeneration -%}", "{#- -#}")
    )


def makers_prompt(name: str, template: Template, context: Object) -> str:
    for message in context["messages"]:
        if name.startswith("mistral") and "thinking" in message:  # which these read only as a part, if at all
            parts = [
                {"type": "thinking", "thinking": message["thinking"]},
                {"type": "text", "text": message["content"]},
            ]
            message |= {"content": parts} if name == "mistral-v13" else {}
            for field in ("reasoning_content", "thinking", "reasoning"):
                del message[field]
    return template.render(context)


if __name__ == "__main__":
    templates = {name: compiled((Path(sys.argv[1]) / f"{name}.jinja").read_text()) for name in SOURCES}
    hashes = {
        name: " ".join(hash_of(makers_prompt(name, template, seeded_context(name, seed))) for seed in range(CHATS))
        for name, template in templates.items()
    }
    RECORD.write_text(json.dumps(hashes, indent=1) + "\n")
