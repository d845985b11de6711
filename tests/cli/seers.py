"""Tiny seeded models that see images, as scripts/vision_cases.py describes them. Their tokens are bytes."""

import json
from pathlib import Path

from seeded_checkpoint import ungrouped
from vision_cases import SEERS


def recorded(case):
    return json.loads((Path(__file__).parents[1] / f"data/seers/{case}.json").read_text())


def tiny_seer(folder, family):
    """Writes safetensors of "smolvlm", "gemma3", "gemma4", "qwen35" or another of SEERS, and returns their folder."""
    return SEERS[family].write(Path(folder), ungrouped(recorded(family)["tensors"]))
