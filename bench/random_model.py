"""Writes a model of a real one's shape, with random weights in the types of Q4_K_M, for timing.

    python3 bench/random_model.py qwen3-4b model.gguf

`--type IQ3_S` gives all matrices that type instead, with arbitrary magnitudes.
The layers add little to the embedding, so a mixture's tokens choose their experts independently. Real text shares more.
It needs only the standard library, since the machines that have GPUs often have no network.
"""

import argparse
import math
import random
import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path


class Type(IntEnum):
    F32 = 0
    Q4_K = 12
    Q6_K = 14
    IQ2_XXS = 16
    IQ2_XS = 17
    IQ3_XXS = 18
    IQ1_S = 19
    IQ3_S = 21
    IQ2_S = 22
    IQ1_M = 29


GRID_BYTES = {Type.IQ1_S: 50, Type.IQ1_M: 56, Type.IQ2_XXS: 66, Type.IQ2_XS: 74, Type.IQ2_S: 82}
GRID_BYTES |= {Type.IQ3_XXS: 98, Type.IQ3_S: 110}
BLOCKS = {Type.F32: (1, 4), Type.Q4_K: (256, 144), Type.Q6_K: (256, 210)}  # weights and bytes
BLOCKS |= {kind: (256, size) for kind, size in GRID_BYTES.items()}
ALIGNMENT = 32

Field = int | float | str | list[int] | list[str]
Tensor = tuple[str, Type, tuple[int, ...]]  # the shape has its outermost size first

QWEN3 = {"vocab_size": 151936, "attention.head_count": 32, "attention.key_length": 128}
SHAPES: dict[str, tuple[str, dict[str, int]]] = {
    "qwen3-4b": (
        "qwen3",
        QWEN3
        | {"block_count": 36, "embedding_length": 2560, "feed_forward_length": 9728, "attention.head_count_kv": 8},
    ),
    "qwen3-8b": (
        "qwen3",
        QWEN3
        | {"block_count": 36, "embedding_length": 4096, "feed_forward_length": 12288, "attention.head_count_kv": 8},
    ),
    "qwen3-0.6b": (
        "qwen3",
        QWEN3
        | {"block_count": 28, "embedding_length": 1024, "feed_forward_length": 3072, "attention.head_count_kv": 8}
        | {"attention.head_count": 16},
    ),
    "qwen3-30b-a3b-12-layers": (
        "qwen3moe",
        QWEN3
        | {"block_count": 12, "embedding_length": 2048, "feed_forward_length": 6144, "attention.head_count_kv": 4}
        | {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768},
    ),
    "small-mixture": (
        "qwen3moe",
        {"vocab_size": 512, "block_count": 4, "embedding_length": 512, "feed_forward_length": 512}
        | {"attention.head_count": 4, "attention.head_count_kv": 2, "attention.key_length": 64}
        | {"expert_count": 32, "expert_used_count": 4, "expert_feed_forward_length": 512},
    ),
    "qwen3.5-0.8b": (
        "qwen35",
        {"vocab_size": 248320, "block_count": 24, "embedding_length": 1024, "feed_forward_length": 3584}
        | {"attention.head_count": 8, "attention.head_count_kv": 2, "attention.key_length": 256}
        | {"rope.dimension_count": 64, "full_attention_interval": 4, "ssm.conv_kernel": 4, "ssm.state_size": 128}
        | {"ssm.group_count": 16, "ssm.time_step_rank": 16, "ssm.inner_size": 2048},
    ),
}


def delta_net(keys: dict[str, int]) -> Iterator[Tensor]:
    width, inner, heads = keys["embedding_length"], keys["ssm.inner_size"], keys["ssm.time_step_rank"]
    channels = inner + 2 * keys["ssm.group_count"] * keys["ssm.state_size"]
    yield "attn_qkv.weight", Type.Q6_K, (channels, width)
    yield "attn_gate.weight", Type.Q4_K, (inner, width)
    yield from ((f"ssm_{name}.weight", Type.Q4_K, (heads, width)) for name in ("alpha", "beta"))
    yield from ((name, Type.F32, (heads,)) for name in ("ssm_a", "ssm_dt.bias"))
    yield "ssm_conv1d.weight", Type.F32, (channels, keys["ssm.conv_kernel"])
    yield "ssm_norm.weight", Type.F32, (keys["ssm.state_size"],)
    yield "ssm_out.weight", Type.Q4_K, (width, inner)


def layer(keys: dict[str, int], index: int) -> Iterator[Tensor]:
    layers, width, head = keys["block_count"], keys["embedding_length"], keys["attention.key_length"]
    queries, shared = head * keys["attention.head_count"], head * keys["attention.head_count_kv"]
    is_hybrid = "ssm.inner_size" in keys
    is_finer = index < layers // 8 or index >= 7 * layers // 8 or (index - layers // 8) % 3 == 2
    finer = Type.Q6_K if is_finer else Type.Q4_K
    yield "attn_norm.weight", Type.F32, (width,)
    if is_hybrid and (index + 1) % keys["full_attention_interval"] != 0:
        yield from delta_net(keys)
    else:
        yield "attn_q.weight", Type.Q4_K, (2 * queries if is_hybrid else queries, width)
        yield "attn_k.weight", Type.Q4_K, (shared, width)
        yield "attn_v.weight", finer, (shared, width)
        yield from ((f"attn_{name}_norm.weight", Type.F32, (head,)) for name in "qk")
        yield "attn_output.weight", Type.Q4_K, (width, queries)
    yield "post_attention_norm.weight" if is_hybrid else "ffn_norm.weight", Type.F32, (width,)
    experts = (keys["expert_count"],) if "expert_count" in keys else ()
    hidden, suffix = (keys["expert_feed_forward_length"], "_exps") if experts else (keys["feed_forward_length"], "")
    if experts:
        yield "ffn_gate_inp.weight", Type.F32, (*experts, width)
    yield from ((f"ffn_{name}{suffix}.weight", Type.Q4_K, (*experts, hidden, width)) for name in ("gate", "up"))
    yield f"ffn_down{suffix}.weight", finer, (*experts, width, hidden)


def tensors(keys: dict[str, int]) -> Iterator[Tensor]:
    table = (keys["vocab_size"], keys["embedding_length"])
    is_tied = "expert_count" not in keys and keys["embedding_length"] < 4096
    yield "token_embd.weight", Type.Q6_K if is_tied else Type.Q4_K, table
    yield "output_norm.weight", Type.F32, table[1:]
    if not is_tied:
        yield "output.weight", Type.Q6_K, table
    for index in range(keys["block_count"]):
        yield from ((f"blk.{index}.{name}", kind, shape) for name, kind, shape in layer(keys, index))


def random_block(kind: Type, deviation: float) -> bytes:
    if kind == Type.F32:
        return struct.pack("<f", random.gauss(0, deviation))
    if kind == Type.Q4_K:  # d, and a minimum that centres the values; none so small that it is subnormal
        scale = max(deviation / 260, 6.2e-5)
        return struct.pack("<ee", scale, 7.5 * scale) + random.randbytes(140)
    if kind == Type.IQ1_M:  # the scale is the top nibbles of its last four words
        words = (random.getrandbits(12) | nibble << 12 for nibble in (0, 0, 0, 1))
        return random.randbytes(48) + struct.pack("<4H", *words)
    if kind in GRID_BYTES:
        return struct.pack("<e", max(deviation / 100, 6.2e-5)) + random.randbytes(GRID_BYTES[kind] - 2)
    scales = bytes(byte & 7 for byte in random.randbytes(16))
    return random.randbytes(192) + scales + struct.pack("<e", max(deviation / 77, 6.2e-5))


def size_of(kind: Type, shape: tuple[int, ...]) -> int:
    weights, size = BLOCKS[kind]
    return math.prod(shape) // weights * size


def data_of(name: str, kind: Type, shape: tuple[int, ...]) -> bytes:
    if len(shape) == 1:
        return struct.pack("<f", -0.1 if name.endswith("ssm_a") else 1) * shape[0]
    deviation = (0.05 if any(part in name for part in ("_out", "_down")) else 1) / math.sqrt(shape[-1])
    # Each row is a stretch of one supply of blocks, which is quick enough for billions of weights.
    weights, size = BLOCKS[kind]
    starts, row = 2048, shape[-1] // weights
    supply = b"".join(
        random_block(kind, 4 if name.startswith("token_embd") else deviation) for _ in range(starts + row)
    )
    return b"".join(
        supply[at * size : (at + row) * size] for at in random.choices(range(starts), k=math.prod(shape[:-1]))
    )


def tokenizer(size: int) -> dict[str, Field]:
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    tokens = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    tokens += ["~~", "<|endoftext|>", *(f"t{number}" for number in range(258, size))]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if token == "<|endoftext|>" else 1 for token in tokens],
        "tokenizer.ggml.merges": ["~ ~"],
        "tokenizer.ggml.eos_token_id": 257,
        "tokenizer.chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}",
    }


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def typed(value: Field) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    if not isinstance(value, list):
        return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)
    items = b"".join(text(item) if isinstance(item, str) else struct.pack("<i", item) for item in value)
    return struct.pack("<IIQ", 9, 8 if isinstance(value[0], str) else 5, len(value)) + items


def header(fields: dict[str, Field], listed: list[Tensor]) -> bytes:
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(listed), len(fields))]
    parts += [text(key) + typed(value) for key, value in fields.items()]
    offset = 0
    for name, kind, shape in listed:
        parts += [text(name), struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), kind, offset)]
        offset += size_of(kind, shape) + -size_of(kind, shape) % ALIGNMENT
    return b"".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file", type=Path)
    parser.add_argument("--type", choices=[kind.name for kind in Type if kind != Type.F32])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    architecture, keys = SHAPES[options.shape]
    own: dict[str, Field] = {**keys, "context_length": 32768, "attention.value_length": keys["attention.key_length"]}
    own |= {"attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e6}
    if "ssm.inner_size" in keys:
        own["rope.dimension_sections"] = [11, 11, 10, 0]
    fields: dict[str, Field] = {"general.architecture": architecture, **tokenizer(keys["vocab_size"])}
    fields |= {f"{architecture}.{key}": value for key, value in own.items()}

    random.seed(options.seed)
    listed = list(tensors(keys))
    if options.type:
        listed = [(name, kind if kind == Type.F32 else Type[options.type], shape) for name, kind, shape in listed]
    unfinished = options.file.with_suffix(".part")
    with unfinished.open("wb") as file:
        file.write(header(fields, listed))
        for tensor in listed:
            file.write(bytes(-file.tell() % ALIGNMENT) + data_of(*tensor))
    unfinished.rename(options.file)


if __name__ == "__main__":
    main()
