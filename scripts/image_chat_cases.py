"""Chats with images, in transformers' shapes, and the templates that they are written with."""

import hashlib
import json
from pathlib import Path
from typing import Any

from vision_cases import SEERS

PUBLISHED = Path(__file__).parents[2] / "shared/data/chat-templates"
# A family, and the file of a published template, or None for the small model's own.
TEMPLATES = {family: (family, None) for family in ("smolvlm", "gemma3", "gemma4", "qwen35")} | {
    "gemma4-published": ("gemma4", PUBLISHED / "google-gemma-4-31B-it.jinja"),
    "qwen35-published": ("qwen35", PUBLISHED / "Qwen3.5-4B.jinja"),
}


def say(role: str, *parts: str | tuple[int, int], **fields: object) -> dict[str, Any]:
    """A pair is the width and height of a picture."""
    content = [{"type": "text", "text": x} if isinstance(x, str) else {"type": "image", "size": x} for x in parts]
    return {"role": role, "content": content, **fields}


CHATS = {
    "first": [say("user", (72, 40), "What is this?")],
    "alone": [say("user", (20, 20))],
    "between": [say("user", "Look at", (30, 90), (64, 64), "and at", (200, 50), "well")],
    "history": [
        say("user", "This", (72, 40)),
        {"role": "assistant", "content": "A wave."},
        say("user", (36, 60), "And this?"),
    ],
}
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": {}}}
BLANKS = [{"role": "system", "content": "Be brief."}, say("user", " Look: \n", (72, 40), "\n What is it? ")]
RESULT = [
    say("user", (20, 20), "Look again."),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    say("tool", "Here", (36, 60), tool_call_id="a", name="look"),
]
# Only the published templates trim, and only Qwen's writes the image of a result.
MORE_CHATS = {"gemma4-published": {"blanks": BLANKS}, "qwen35-published": {"blanks": BLANKS, "result": RESULT}}


def chats_for(case: str) -> dict[str, list[dict[str, Any]]]:
    return CHATS | MORE_CHATS.get(case, {})


def set_template(folder: Path, template: str) -> None:
    """The published ones also need a BOS."""
    file = folder / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"chat_template": template, "bos_token": "<spare319>"}))


def template_of(case: str) -> str:
    family, file = TEMPLATES[case]
    return file.read_text() if file else SEERS[family].template


def digest_of_ids(ids: list[int]) -> str:
    return f"{len(ids)} {hashlib.sha256(json.dumps(ids).encode()).hexdigest()[:16]}"
