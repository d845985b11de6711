"""Writes a model of a real one's shape, with random weights in the types of Q4_K_M, for timing.

    python3 bench/random_model.py qwen3-4b model.gguf

`--type IQ3_S` gives all matrices that type instead, with arbitrary magnitudes. With `--skewed`, the busier half of a
layer's experts gets 90% of the choices, as in published counts for Qwen3-30B-A3B.
The layers add little to the embedding, so a mixture's tokens choose their experts independently. Real text shares more.
`--outline` writes only the header, and the whole file's size in 8 bytes. The GPU kit completes that without Python.
"""

import argparse
import math
import random
import statistics
import struct
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path


class Type(IntEnum):
    F32 = 0
    Q5_0 = 6
    Q8_0 = 8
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
BLOCKS |= {Type.Q5_0: (32, 22), Type.Q8_0: (32, 34)}
BLOCKS |= {kind: (256, size) for kind, size in GRID_BYTES.items()}
FOR_ODD_WIDTHS = {Type.Q4_K: Type.Q5_0, Type.Q6_K: Type.Q8_0}
ALIGNMENT = 32

Field = int | float | str | list[int] | list[str]
Tensor = tuple[str, Type, tuple[int, ...]]  # the shape has its outermost size first

QWEN3 = {"vocab_size": 151936, "attention.head_count": 32, "attention.key_length": 128}
SMALL_MIXTURE = {"vocab_size": 512, "block_count": 4, "embedding_length": 512, "feed_forward_length": 512}
SMALL_MIXTURE |= {"attention.head_count": 4, "attention.head_count_kv": 2, "attention.key_length": 64}
SMALL_MIXTURE |= {"expert_count": 32, "expert_used_count": 4, "expert_feed_forward_length": 512}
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
    "qwen3-small": (
        "qwen3",
        {"vocab_size": 2048, "block_count": 2, "embedding_length": 256, "feed_forward_length": 512}
        | {"attention.head_count": 4, "attention.head_count_kv": 1, "attention.key_length": 128},
    ),
    "qwen3-30b-a3b-12-layers": (
        "qwen3moe",
        QWEN3
        | {"block_count": 12, "embedding_length": 2048, "feed_forward_length": 6144, "attention.head_count_kv": 4}
        | {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768},
    ),
    "small-mixture": ("qwen3moe", SMALL_MIXTURE),
    "wide-mixture": ("qwen3moe", SMALL_MIXTURE | {"expert_count": 192}),
    "qwen3.5-0.8b": (
        "qwen35",
        {"vocab_size": 248320, "block_count": 24, "embedding_length": 1024, "feed_forward_length": 3584}
        | {"attention.head_count": 8, "attention.head_count_kv": 2, "attention.key_length": 256}
        | {"rope.dimension_count": 64, "full_attention_interval": 4, "ssm.conv_kernel": 4, "ssm.state_size": 128}
        | {"ssm.group_count": 16, "ssm.time_step_rank": 16, "ssm.inner_size": 2048},
    ),
    "glm-4.7-flash-12-layers": (
        "deepseek2",
        {"vocab_size": 154880, "block_count": 12, "embedding_length": 2048, "feed_forward_length": 10240}
        | {"attention.head_count": 20, "attention.head_count_kv": 1, "attention.key_length": 576}
        | {"attention.value_length": 512, "attention.key_length_mla": 256, "attention.value_length_mla": 256}
        | {"attention.q_lora_rank": 768, "attention.kv_lora_rank": 512, "rope.dimension_count": 64}
        | {"expert_count": 64, "expert_used_count": 4, "expert_feed_forward_length": 1536}
        | {"expert_shared_count": 1, "expert_gating_func": 2, "leading_dense_block_count": 1},
    ),
    "nemotron-3-nano-13-layers": (
        "nemotron_h_moe",
        {"vocab_size": 131072, "block_count": 13, "embedding_length": 2688}
        | {"attention.head_count": 32, "attention.head_count_kv": 2, "attention.key_length": 128}
        | {"ssm.conv_kernel": 4, "ssm.state_size": 128, "ssm.group_count": 8, "ssm.time_step_rank": 64}
        | {"ssm.inner_size": 4096, "expert_count": 128, "expert_used_count": 6, "expert_feed_forward_length": 1856}
        | {"expert_shared_count": 1, "expert_shared_feed_forward_length": 3712},
    ),
}
NEMOTRON_LAYERS = "MEMEM*EMEMEM*"  # Mamba2, experts and attention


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


def finer_type(keys: dict[str, int], index: int) -> Type:
    layers = keys["block_count"]
    is_finer = index < layers // 8 or index >= 7 * layers // 8 or (index - layers // 8) % 3 == 2
    return Type.Q6_K if is_finer else Type.Q4_K


def ffn(suffix: str, shape: tuple[int, ...], down: Type, *, is_gated: bool = True) -> Iterator[Tensor]:
    yield from ((f"ffn_{name}{suffix}.weight", Type.Q4_K, shape) for name in (("gate", "up") if is_gated else ("up",)))
    yield f"ffn_down{suffix}.weight", down, (*shape[:-2], shape[-1], shape[-2])


def mixture(keys: dict[str, int], down: Type, *, is_gated: bool = True) -> Iterator[Tensor]:
    experts, hidden, width = keys["expert_count"], keys["expert_feed_forward_length"], keys["embedding_length"]
    yield "ffn_gate_inp.weight", Type.F32, (experts, width)
    yield from ffn("_exps", (experts, hidden, width), down, is_gated=is_gated)
    if "expert_shared_count" in keys:
        yield "exp_probs_b.bias", Type.F32, (experts,)
        yield from ffn(
            "_shexp", (keys.get("expert_shared_feed_forward_length", hidden), width), down, is_gated=is_gated
        )


def deepseek_layer(keys: dict[str, int], index: int) -> Iterator[Tensor]:
    width, heads, turning = keys["embedding_length"], keys["attention.head_count"], keys["rope.dimension_count"]
    rank, latent = keys["attention.q_lora_rank"], keys["attention.kv_lora_rank"]
    key, value = keys["attention.key_length_mla"], keys["attention.value_length_mla"]
    for name, size in {"attn": width, "attn_q_a": rank, "attn_kv_a": latent, "ffn": width}.items():
        yield f"{name}_norm.weight", Type.F32, (size,)
    yield "attn_q_a.weight", Type.Q4_K, (rank, width)
    yield "attn_q_b.weight", Type.Q4_K, (heads * key, rank)
    yield "attn_kv_a_mqa.weight", Type.Q4_K, (latent + turning, width)
    yield "attn_k_b.weight", Type.Q4_K, (heads, latent, key - turning)
    yield "attn_v_b.weight", Type.Q4_K, (heads, value, latent)
    yield "attn_output.weight", Type.Q4_K, (width, heads * value)
    if index < keys["leading_dense_block_count"]:
        yield from ffn("", (keys["feed_forward_length"], width), finer_type(keys, index))
    else:
        yield from mixture(keys, finer_type(keys, index))


def nemotron_layer(keys: dict[str, int], index: int) -> Iterator[Tensor]:
    width, head = keys["embedding_length"], keys["attention.key_length"]
    yield "attn_norm.weight", Type.F32, (width,)
    if NEMOTRON_LAYERS[index] == "E":
        yield from mixture(keys, finer_type(keys, index), is_gated=False)
    elif NEMOTRON_LAYERS[index] == "*":
        yield "attn_q.weight", Type.Q4_K, (head * keys["attention.head_count"], width)
        yield from (
            (f"attn_{name}.weight", Type.Q4_K, (head * keys["attention.head_count_kv"], width)) for name in "kv"
        )
        yield "attn_output.weight", Type.Q4_K, (width, head * keys["attention.head_count"])
    else:
        inner, heads, groups = keys["ssm.inner_size"], keys["ssm.time_step_rank"], keys["ssm.group_count"]
        channels = inner + 2 * groups * keys["ssm.state_size"]
        yield "ssm_in.weight", Type.Q4_K, (inner + channels + heads, width)
        yield "ssm_conv1d.weight", Type.F32, (channels, keys["ssm.conv_kernel"])
        yield "ssm_conv1d.bias", Type.F32, (channels,)
        yield "ssm_dt.bias", Type.F32, (heads,)
        yield from ((name, Type.F32, (heads, 1)) for name in ("ssm_a", "ssm_d"))
        yield "ssm_norm.weight", Type.F32, (groups, inner // groups)
        yield "ssm_out.weight", Type.Q4_K, (width, inner)


def qwen_layer(keys: dict[str, int], index: int) -> Iterator[Tensor]:
    width, head = keys["embedding_length"], keys["attention.key_length"]
    queries, shared = head * keys["attention.head_count"], head * keys["attention.head_count_kv"]
    is_hybrid, finer = "ssm.inner_size" in keys, finer_type(keys, index)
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
    yield from mixture(keys, finer) if "expert_count" in keys else ffn("", (keys["feed_forward_length"], width), finer)


def tensors(architecture: str, keys: dict[str, int]) -> Iterator[Tensor]:
    layer = {"deepseek2": deepseek_layer, "nemotron_h_moe": nemotron_layer}.get(architecture, qwen_layer)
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
    if kind in FOR_ODD_WIDTHS.values():
        scale = max(deviation / (9 if kind == Type.Q5_0 else 74), 6.2e-5)
        return struct.pack("<e", scale) + random.randbytes(BLOCKS[kind][1] - 2)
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
    if len(shape) == 1 or name.endswith("ssm_a"):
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


def skewed_router(experts: int, width: int, used: int) -> bytes:
    """An expert whose row is longer has scores further from zero, so it is among the best more often."""
    normal = statistics.NormalDist()

    def solve(function: Callable[[float], float], goal: float, low: float, high: float) -> float:
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (middle, high) if function(middle) < goal else (low, middle)
        return low

    def lengths_at(spread: float) -> list[float]:
        return [math.exp(spread * normal.inv_cdf((rank + 0.5) / experts)) for rank in range(experts)]

    def busier_share(spread: float) -> float:
        lengths = lengths_at(spread)
        bar = solve(lambda score: sum(normal.cdf(score / length) for length in lengths), experts - used, 0, 100)
        return sum(1 - normal.cdf(bar / length) for length in lengths[experts // 2 :]) / used

    lengths = random.sample(lengths_at(solve(busier_share, 0.9, 0, 2)), experts)
    rows = ([random.gauss(0, length / math.sqrt(width)) for _ in range(width)] for length in lengths)
    return b"".join(struct.pack(f"<{width}f", *row) for row in rows)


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
    parser.add_argument("--type", choices=[kind.name for kind in (Type.Q4_K, Type.Q6_K, *GRID_BYTES)])
    parser.add_argument("--skewed", action="store_true")
    parser.add_argument("--outline", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    architecture, keys = SHAPES[options.shape]
    own: dict[str, Field] = {"context_length": 32768, "attention.value_length": keys["attention.key_length"], **keys}
    own |= {"attention.layer_norm_rms_epsilon": 1e-6, "rope.freq_base": 1e6}
    if "expert_shared_count" in keys:
        own["expert_weights_scale"] = 2.0
    if architecture == "qwen35":
        own["rope.dimension_sections"] = [11, 11, 10, 0]
    if architecture == "nemotron_h_moe":
        own["attention.layer_norm_epsilon"] = 1e-6
        # These lists tell the kinds of layers.
        own["attention.head_count_kv"] = [keys["attention.head_count_kv"] * (kind == "*") for kind in NEMOTRON_LAYERS]
        own["feed_forward_length"] = [keys["expert_feed_forward_length"] * (kind == "E") for kind in NEMOTRON_LAYERS]
    fields: dict[str, Field] = {"general.architecture": architecture, **tokenizer(keys["vocab_size"])}
    fields |= {f"{architecture}.{key}": value for key, value in own.items()}

    random.seed(options.seed)
    listed = list(tensors(architecture, keys))
    if options.type:
        listed = [(name, kind if kind == Type.F32 else Type[options.type], shape) for name, kind, shape in listed]
    listed = [
        (name, FOR_ODD_WIDTHS.get(kind, Type.Q5_0) if shape[-1] % BLOCKS[kind][0] else kind, shape)
        for name, kind, shape in listed
    ]
    if options.outline:
        start = header(fields, listed)
        sizes = [len(start), *(size_of(kind, shape) for _, kind, shape in listed)]
        options.file.write_bytes(start + struct.pack("<Q", sum(size + -size % ALIGNMENT for size in sizes)))
        return
    unfinished = options.file.with_suffix(".part")
    with unfinished.open("wb") as file:
        file.write(header(fields, listed))
        for name, kind, shape in listed:
            file.write(bytes(-file.tell() % ALIGNMENT))
            if options.skewed and name.endswith("ffn_gate_inp.weight"):
                file.write(skewed_router(shape[0], shape[1], keys["expert_used_count"]))
            else:
                file.write(data_of(name, kind, shape))
    unfinished.rename(options.file)


if __name__ == "__main__":
    main()
