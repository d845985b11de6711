"""Tensor types, split files and conversion, against the gguf package."""

import numpy as np
import pytest
from conftest import hunch, replies

import gguf
from gguf import GGMLQuantizationType as Type

QUANTIZED = [
    "Q8_0",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
    "NVFP4",
]
QUANTIZED += ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def converted(source, target, label):
    result = hunch("convert", source, "-o", target, "--type", label)
    assert result.returncode == 0, result.stderr
    return {tensor.name: tensor for tensor in gguf.GGUFReader(target).tensors}


def weights(tensor):
    return gguf.dequantize(tensor.data, tensor.tensor_type)


@pytest.mark.parametrize("name", QUANTIZED)
def test_random_blocks_decode_to_the_same_numbers(name, tmp_path):
    blocks = np.random.default_rng(1).integers(0, 256, (2000, gguf.GGML_QUANT_SIZES[Type[name]][1]), np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, Type[name])
    usable = np.abs(expected).max(axis=1) < 1e30
    assert usable.sum() > 1500
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "llama")
    writer.add_tensor("w", blocks[usable], raw_dtype=Type[name])
    finish(writer)
    np.testing.assert_array_equal(
        converted(tmp_path / "in.gguf", tmp_path / "out.gguf", "f32")["w"].data, expected[usable]
    )


def test_k_quants_are_mixed_by_sensitivity_and_beat_plain_rounding(tmp_path):
    source = np.random.default_rng(2).standard_t(8, (64, 512)).astype(np.float32)
    source[:4] = [[0], [1], [-1], [1e-42]]
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "llama")
    for layer in range(8):
        writer.add_tensor(f"blk.{layer}.ffn_down.weight", source)
    writer.add_tensor("blk.0.attn_q.weight", source[:, :96].copy())
    writer.add_tensor("token_embd.weight", source[:, :96].copy())
    finish(writer)

    tensors = converted(tmp_path / "in.gguf", tmp_path / "out.gguf", "q4_k_m")
    assert [tensor.tensor_type.name for tensor in tensors.values()] == [
        *("Q6_K", "Q4_K", "Q4_K", "Q6_K", "Q4_K", "Q4_K", "Q6_K", "Q6_K", "Q5_0", "Q8_0")
    ]
    assert tensors["blk.0.attn_q.weight"].data[4:].tobytes() == gguf.quantize(source[4:, :96], Type.Q5_0).tobytes()

    def error(values):
        return np.sqrt(np.mean((values[4:] - source[4:]) ** 2))

    four, six = weights(tensors["blk.1.ffn_down.weight"]), weights(tensors["blk.0.ffn_down.weight"])
    # Q4_1 and Q5_1 round plainly, and Q4_1 spends half a bit more than Q4_K.
    assert error(four) < error(gguf.dequantize(gguf.quantize(source, Type.Q4_1), Type.Q4_1))
    assert error(six) < 0.55 * error(gguf.dequantize(gguf.quantize(source, Type.Q5_1), Type.Q5_1))
    for values in (four, six):
        np.testing.assert_allclose(values[:4], source[:4], atol=0.01)
    assert {t.tensor_type for t in converted(tmp_path / "in.gguf", tmp_path / "6.gguf", "q6_k").values()} == {
        Type.Q6_K,
        Type.Q8_0,
    }


def copy_of(model, path, **options):
    """A writer with the model's metadata, and the model's tensors."""
    reader = gguf.GGUFReader(model)
    writer = gguf.GGUFWriter(path, "llama", **options)
    for field in reader.fields.values():
        if not field.name.startswith(("GGUF.", "general.architecture")):
            value = ["Ā Ā"] if field.contents() == [] else field.contents()  # it cannot write an empty list of merges
            writer.add_key_value(field.name, value, field.types[0], field.types[-1] if field.types[1:] else None)
    return writer, reader.tensors


def test_a_matrix_is_multiplied_by_its_scale(tiny, tmp_path):
    writer, tensors = copy_of(tiny, tmp_path / "scaled.gguf")
    for tensor in tensors:
        is_scaled = tensor.name.startswith("blk.") and tensor.data.ndim == 2
        writer.add_tensor(tensor.name, weights(tensor) * np.float32(4 if is_scaled else 1))
        for kind in ("scale", "input_scale") if is_scaled else ():
            writer.add_tensor(tensor.name.replace("weight", kind), np.array([0.25], np.float32))
    finish(writer)
    converted(tiny, tmp_path / "plain.gguf", "f32")
    flags = ("hello", "--temp", 0, "-n", 4, "--top-logprobs", 3)
    scaled, plain = (replies(tmp_path / name, *flags)[0]["top_logprobs"] for name in ("scaled.gguf", "plain.gguf"))
    assert scaled == plain


@pytest.fixture
def parts(tiny, tmp_path):
    writer, tensors = copy_of(tiny, tmp_path / "m.gguf", split_max_tensors=8)
    for tensor in tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    finish(writer)
    return [tmp_path / f"m-0000{part}-of-00003.gguf" for part in (1, 2, 3)]


def test_any_part_of_a_split_file_stands_for_the_whole(tiny, parts, tmp_path):
    flags = ("hello", "--temp", 0, "-n", 10)
    converted(parts[0], tmp_path / "joined.gguf", "q8_0")
    expected = replies(tiny, *flags)[0]["ids"]
    for model in (parts[0], parts[2], tmp_path / "joined.gguf"):
        assert replies(model, *flags)[0]["ids"] == expected


def test_a_missing_wrong_or_renamed_part_is_named(parts, tmp_path):
    def complaint(model):
        result = hunch("run", "-m", model, "hi")
        assert result.returncode in (3, 4)
        return result.stderr

    parts[2].rename(tmp_path / "away.gguf")
    assert "m-00003-of-00003.gguf: No such file" in complaint(parts[0])
    assert "is one of 3 parts, so its name must end like -00001-of-00003.gguf" in complaint(tmp_path / "away.gguf")
    (tmp_path / "away.gguf").rename(parts[1])
    assert "m-00002-of-00003.gguf is not part 2 of 3" in complaint(parts[0])
