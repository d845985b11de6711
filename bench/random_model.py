"""Writes a model of a real one's shape, with random weights in the types of Q4_K_M, for timing.

    .venv/bin/python bench/random_model.py qwen3-4b model.gguf

The layers add little to the embedding, so a mixture's tokens choose their experts independently. Real text shares more.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gguf
from gguf import GGMLQuantizationType as Type

Tensor = tuple[str, Type, tuple[int, ...]]  # the shape has its outermost size first

QWEN3 = {"vocab_size": 151936, "attention.head_count": 32, "attention.key_length": 128}
SHAPES: dict[str, tuple[str, dict[str, int]]] = {
    "qwen3-4b": (
        "qwen3",
        QWEN3
        | {"block_count": 36, "embedding_length": 2560, "feed_forward_length": 9728, "attention.head_count_kv": 8},
    ),
    "qwen3-30b-a3b-12-layers": (
        "qwen3moe",
        QWEN3
        | {"block_count": 12, "embedding_length": 2048, "feed_forward_length": 6144, "attention.head_count_kv": 4}
        | {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768},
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
    is_tied = "expert_count" not in keys
    yield "token_embd.weight", Type.Q6_K if is_tied else Type.Q4_K, table
    yield "output_norm.weight", Type.F32, table[1:]
    if not is_tied:
        yield "output.weight", Type.Q6_K, table
    for index in range(keys["block_count"]):
        yield from ((f"blk.{index}.{name}", kind, shape) for name, kind, shape in layer(keys, index))


def weights(random: np.random.Generator, name: str, kind: Type, shape: tuple[int, ...]) -> NDArray[Any]:
    if len(shape) == 1:
        return np.full(shape, -0.1 if name.endswith("ssm_a") else 1, np.float32)
    deviation = (0.05 if any(part in name for part in ("_out", "_down")) else 1) / np.sqrt(shape[-1])
    if kind == Type.F32:
        return random.normal(0, deviation, shape).astype(np.float32)
    if name.startswith("token_embd"):
        deviation = 4
    size = gguf.GGML_QUANT_SIZES[kind][1]
    blocks = random.integers(0, 1 << 16, (int(np.prod(shape)) // 256, size // 2), np.uint16)
    scales = blocks.view(np.float16)
    if kind == Type.Q4_K:  # d, and a minimum that centres the values; none so small that it is subnormal
        scales[:, :2] = max(deviation / 260, 6.2e-5) * np.array([1, 7.5])
    else:
        blocks[:, 96:104] &= 0x0707
        scales[:, -1] = max(deviation / 77, 6.2e-5)
    return blocks.view(np.uint8).reshape(*shape[:-1], -1)


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
    tokens = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    tokens += ["~~", "<|endoftext|>", *(f"t{number}" for number in range(258, size))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token == "<|endoftext|>" else 1 for token in tokens])
    writer.add_token_merges(["~ ~"])
    writer.add_eos_token_id(257)
    writer.add_chat_template("{% for m in messages %}{{ m.content }}{% endfor %}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("file")
    options = parser.parse_args()
    architecture, keys = SHAPES[options.shape]
    writer = gguf.GGUFWriter(options.file, architecture)
    for key, value in (
        keys | {"context_length": 32768, "attention.value_length": keys["attention.key_length"]}
    ).items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    if "ssm.inner_size" in keys:
        writer.add_rope_dimension_sections([11, 11, 10, 0])
    add_tokenizer(writer, keys["vocab_size"])
    random = np.random.default_rng(0)
    for name, kind, shape in tensors(keys):
        writer.add_tensor(name, weights(random, name, kind, shape), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
