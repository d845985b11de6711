"""Records the ids that transformers' processors make of chats with images, in tests/data/image-chats.json.

    python scripts/image_chat_references.py

Needs what vision_references.py needs, and the published templates.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from image_chat_cases import TEMPLATES, chats_for, digest_of_ids, set_template, template_of
from PIL import Image
from vision_cases import SEERS, picture
from vision_references import processor_of


def ids_of(processor: Any, template: str, messages: list[dict[str, Any]]) -> list[int]:
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    pictures = [Image.fromarray(picture(*part["size"])) for part in parts if part["type"] == "image"]
    prompt = processor.apply_chat_template(messages, chat_template=template, add_generation_prompt=True)
    return [int(each) for each in processor(text=[prompt], images=[pictures], add_special_tokens=False).input_ids[0]]


def record(case: str, folder: Path) -> dict[str, str]:
    family, template = TEMPLATES[case][0], template_of(case)
    set_template(SEERS[family].write(folder, {}), template)
    processor = processor_of(SEERS[family], folder)
    tokenizer = processor.tokenizer
    # At a tile's positions, hunch gives Gemma its padding.
    stand_ins = {tokenizer.image_token_id: tokenizer.pad_token_id} if family.startswith("gemma") else {}
    return {
        name: digest_of_ids([stand_ins.get(each, each) for each in ids_of(processor, template, messages)])
        for name, messages in chats_for(case).items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        digests = {case: record(case, Path(scratch) / case) for case in TEMPLATES}
    (Path(__file__).parents[1] / "tests/data/image-chats.json").write_text(json.dumps(digests, indent=1) + "\n")
