"""Small safetensors checkpoints whose every weight follows from its name, for family_references.py and the tests."""

import hashlib
import json
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gguf

Config = dict[str, Any]
Shapes = dict[str, list[int]]
Tensors = dict[str, NDArray[Any]]

VOCABULARY = 260
PRINTABLE = slice(33, 126)
MTP_PROMPTS = (81, 60, 40, 20)  # lengths of the text
TEXT: list[int] = np.random.RandomState(0).randint(61, 126, 81).tolist()  # longer than a page of the cache
TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}"
FP8 = np.dtype("V1")  # which numpy lacks
DTYPES = {np.dtype(np.uint8): "U8", np.dtype(np.int8): "I8", np.dtype(np.int64): "I64", np.dtype(np.float32): "F32"}
DTYPES |= {FP8: "F8_E4M3", np.dtype(bool): "BOOL"}


def byte_tokens() -> list[str]:
    """GPT-2's names for the bytes, then four more tokens."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    names = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    return [*names, "~~", "<a>", "<b>", "<end>"]


def neutral_value(config: Config, name: str) -> float:
    """What a vector holds when it does nothing."""
    family = config["model_type"]
    if name.endswith(("norm.weight", "_1.weight", "_2.weight")) or "pre_fc_norm" in name or ".norm_" in name:
        is_shifted = family.startswith(("gemma3", "qwen3_5", "qwen4")) and "linear_attn" not in name
        return 0 if is_shifted or (family.startswith("muse") and "layernorm" in name) else 1
    return 1 if name.endswith(("scale", "layer_scalar")) else 0


def seeded_integers(config: Config, name: str, shape: list[int], random: np.random.RandomState) -> NDArray[Any] | None:
    if name.endswith("_blocks"):
        return random.randint(0, 256, shape).astype(np.uint8)
    if name.endswith("_scales"):
        return (random.randint(-1, 2, shape) + (124 if "gate_up" in name else 119)).astype(np.uint8)
    if config.get("expert_dtype") == "fp4" and ".experts." in name:
        is_scale = name.endswith("scale")
        return (
            random.randint(121, 124, shape).astype(np.uint8) if is_scale else random.randint(-128, 128, shape, np.int8)
        )
    if name.endswith("tid2eid"):
        return np.array([random.permutation(config["n_routed_experts"])[: shape[1]] for _ in range(shape[0])])
    if name.endswith("layer_multipliers"):
        return random.randint(2**44, 2**45, shape)
    if ".ngram_heads_" in name:
        sizes = config["ngram_vocab_size_base"] + np.arange(shape[0])
        return np.asarray(np.cumsum(sizes) - sizes if name.endswith("offsets") else sizes)
    return None


def seeded(config: Config, name: str, shape: list[int]) -> NDArray[Any]:
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if (integers := seeded_integers(config, name, shape, random)) is not None:
        return integers
    values = random.standard_normal(shape)
    if name.endswith(("A_log", "sinks", "attn_sink", "dt_bias")):
        values += 1 if "sink" in name else -1
    elif len(shape) == 1 or name.endswith("bias"):
        values = neutral_value(config, name) + 0.3 * values
    else:
        values *= 1.2 / np.sqrt(shape[-1] if not name.endswith(".ape") else 1)
    if config["model_type"] == "gpt_oss" and name.endswith("_proj"):  # so that its clamps matter
        values *= 3 if "gate_up" in name else 0.1
    if config["model_type"].startswith("gemma4") and name.endswith("k_norm.weight"):  # it has no other scale for scores
        values *= 0.25
    return values.astype(np.float32)


def seeded_tensors(config: Config, shapes: Shapes) -> Tensors:
    return {name: seeded(config, name, shape) for name, shape in shapes.items()}


def ungrouped(groups: list[Any]) -> Shapes:
    """From a recorded case's `tensors`."""
    return {
        pattern.format(*numbers.split(".")): shape for pattern, shape, sets in groups for numbers in sets.split(" ")
    }


def write_safetensors(path: Path, tensors: Tensors) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    offset = 0
    for name, values in tensors.items():
        header[name] = {
            "dtype": DTYPES[values.dtype],
            "shape": values.shape,
            "data_offsets": [offset, offset := offset + values.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(each.tobytes() for each in tensors.values()))


def write_checkpoint(folder: Path, config: Config, tensors: Tensors, wrapper: Config | None = None) -> Path:
    """With a wrapper, this is the text model of a multimodal checkpoint."""
    if wrapper:
        old, new = wrapper["rename"]
        tensors = {(new + name[len(old) :] if name.startswith(old) else name): v for name, v in tensors.items()}
        tensors[wrapper["other_tensor"]] = np.ones(8, np.float32)
        text_config = {key: value for key, value in config.items() if key != "architectures"}
        config = wrapper["config"] | {"text_config": text_config}
    tokens = byte_tokens()
    tokenizer = {
        "model": {"type": "BPE", "vocab": {name: n for n, name in enumerate(tokens[:257])}, "merges": ["~ ~"]},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        "added_tokens": [{"id": n, "content": tokens[n], "special": True} for n in range(257, VOCABULARY)],
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>", "chat_template": TEMPLATE}))
    write_safetensors(folder / "model.safetensors", tensors)
    return folder


def write_adapter(folder: Path, config: Config, shapes: Shapes) -> Path:
    """A PEFT folder."""
    tensors = seeded_tensors({"model_type": ""}, shapes)
    folder.mkdir(exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(config))
    write_safetensors(folder / "adapter_model.safetensors", {k: v + ("magnitude" in k) for k, v in tensors.items()})
    return folder


def digest_of_tensors(file: Path) -> str:
    """Of the names, shapes and values. Those that a converter computes may differ in their last bits."""
    digest = hashlib.sha256()
    for tensor in sorted(gguf.GGUFReader(file).tensors, key=lambda each: each.name):
        data = tensor.data
        if tensor.name.startswith("rope_") or tensor.name.endswith("ssm_a"):
            data = np.log(np.abs(data)).round(3) + 0
        digest.update(f"{tensor.name} {tensor.shape.tolist()}".encode() + data.tobytes())
    return digest.hexdigest()[:16]
