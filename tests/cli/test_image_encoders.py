"""Each image encoder against what transformers computed for the same weights (docs/models.md)."""

import json
import subprocess

import numpy as np
import pytest
from conftest import HUNCH, fetched, hunch
from ollama_files import File
from seeded_checkpoint import ungrouped, write_adapter, write_safetensors
from seers import recorded, tiny_seer
from vision_cases import SEERS, digest_of_encoder, picture

import gguf

every_case = pytest.mark.parametrize("case", SEERS)
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def encode(model, tile, *encoder):
    command = [HUNCH.parent / "tests/encode_tile", model, *map(str, tile), *encoder]
    return subprocess.run(command, input=picture(*tile).tobytes(), capture_output=True, timeout=900)


def rows(model, tile, *encoder):
    result = encode(model, tile, *encoder)
    assert result.returncode == 0, result.stderr
    return np.frombuffer(result.stdout, np.float32)


def why_blind(model, *encoder):
    result = encode(model, (32, 32), *encoder)
    assert result.returncode == 1
    return result.stderr.decode()


def converted(source, file, *flags, **options):
    result = hunch("convert", source, "-o", file, *flags, **options)
    assert result.returncode == 0, result.stderr
    return file


def converted_seer(folder, case, tensor_type="f32"):
    """The model's file, and its encoder's."""
    return converted(tiny_seer(folder, case), folder / "m.gguf", "--type", tensor_type), folder / "mmproj-m.gguf"


def error_of(case, model, *encoder):
    return np.abs(rows(model, SEERS[case].tile, *encoder) - recorded(case)["rows"]).max()


def read_file(path):
    """Of floats. Its keys lack the architecture's name."""
    reader = gguf.GGUFReader(path)
    architecture = reader.fields["general.architecture"].contents()
    keys = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}
    keys = {name.removeprefix(f"{architecture}."): value for name, value in keys.items()}
    keys = {name: value for name, value in keys.items() if not name.startswith(("general.", "hunch."))}
    return File(architecture, keys, {tensor.name: np.array(tensor.data) for tensor in reader.tensors})


@every_case
def test_rows_are_those_of_transformers(tmp_path, case):
    assert error_of(case, converted_seer(tmp_path, case)[0]) <= recorded(case)["rows_tolerance"]


@every_case
def test_tensors_and_keys_are_those_of_llama_cpps_converter(tmp_path, case):
    model, encoder = converted_seer(tmp_path, case)
    assert digest_of_encoder(encoder) == recorded(case)["llama_cpp_tensors"]
    keys = {key.removeprefix("clip."): value for key, (_, value) in recorded(case)["llama_cpp_keys"].items()}
    File("clip", keys, read_file(encoder).tensors).write(encoder)
    assert error_of(case, model) <= recorded(case)["rows_tolerance"]


@pytest.mark.parametrize("case", ["smolvlm", "gemma3", "gemma4", "qwen35"])
def test_a_narrow_model_gets_an_encoder_of_8_bits(tmp_path, case):
    model, encoder = converted_seer(tmp_path, case, "q4_0")
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(encoder).tensors}
    assert (types["v.blk.0.ffn_up.weight"], types["v.blk.0.ffn_down.weight"]) == ("Q8_0", "F16")
    assert types["v.patch_embd.weight"] == types["v.position_embd.weight"] == "F32"
    # The tolerance is for roundings to 12 bits.
    assert error_of(case, model) <= 2**4 * recorded(case)["rows_tolerance"]


def edit_json(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.mark.parametrize(
    ("case", "part", "setting"),
    [
        ("smolvlm", "processor", {"do_image_splitting": False}),
        ("smolvlm", "processor", {"resample": 3}),
        ("smolvlm", "processor", {"max_image_size": {"longest_edge": 16}}),
        ("smolvlm", "vision_config", {"hidden_act": "quick_gelu"}),
        ("gemma3", "processor", {"do_pan_and_scan": True}),
        ("gemma3", "processor", {"rescale_factor": 1}),
        ("gemma4", "processor", {"pooling_kernel_size": 2}),
        ("gemma4", "vision_config", {"rope_parameters": {"rope_theta": 1000}}),
        ("qwen35", "vision_config", {"deepstack_visual_indexes": [1]}),
        ("qwen35", "processor", {"do_resize": False}),
    ],
)
def test_a_setting_that_would_be_ignored_leaves_a_text_model(tmp_path, case, part, setting):
    folder = tiny_seer(tmp_path / "seer", case)
    if part == "processor":
        edit_json(folder / "preprocessor_config.json", lambda old: old | setting)
    else:
        edit_json(folder / "config.json", lambda old: old | {part: old[part] | setting})
    (name,) = setting
    result = hunch("convert", folder, "-o", tmp_path / "m.gguf")
    assert (result.returncode, name in result.stderr, list(tmp_path.glob("mmproj*"))) == (0, True, [])
    assert name in why_blind(copy_of(folder, tmp_path))


def copy_of(source, folder, *flags):
    """Runs a model with a cache of its own, and returns the converted copy."""
    env = {"HUNCH_CACHE": str(folder / "cache"), "HF_HUB_OFFLINE": "1", "HOME": str(folder)}
    result = hunch("run", "-m", source, "-n", 1, "--cold", *flags, "hi", env=env)
    assert result.returncode == 0, result.stderr
    (copy,) = folder.glob("cache/converted/*.gguf")
    return copy


def test_the_processors_settings_reach_the_file(tmp_path):
    folder = tiny_seer(tmp_path, "qwen35")
    nested = SEERS["qwen35"].processor | {"max_pixels": 4096}
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": nested}))
    converted(folder, folder / "m.gguf", "--type", "f32")
    keys = read_file(folder / "mmproj-m.gguf").keys
    assert (keys["vision.image_min_pixels"], keys["vision.image_max_pixels"]) == (256, 4096)
    for case, is_joint in (("gemma4", False), ("gemma4-joint", True)):
        keys = read_file(converted_seer(tmp_path / case, case)[1]).keys
        assert (keys["vision.is_joint"], keys["vision.max_soft_tokens"]) == (is_joint, 70)


def test_an_adapter_is_merged_into_the_encoder(tmp_path):
    module, seer = "model.vision_model.encoder.layers.0.self_attn.q_proj", SEERS["smolvlm"]
    halves = {f"base_model.model.{module}.lora_A.weight": [2, 32], f"base_model.model.{module}.lora_B.weight": [32, 2]}
    adapter = write_adapter(tmp_path / "adapter", {"peft_type": "LORA", "r": 2, "lora_alpha": 2}, halves)
    down, up = (np.random.RandomState(seed).randn(*shape).astype("f") / 4 for seed, shape in enumerate(halves.values()))
    write_safetensors(adapter / "adapter_model.safetensors", dict(zip(halves, (down, up), strict=True)))
    folder = tiny_seer(tmp_path / "base", "smolvlm")
    merged = converted(folder, tmp_path / "merged.gguf", "--type", "f32", "--lora", adapter)
    cached = rows(copy_of(folder, tmp_path, "--lora", adapter), seer.tile)

    tensors = seer.tensors(ungrouped(recorded("smolvlm")["tensors"]))
    tensors[f"{module}.weight"] += up @ down
    write_safetensors(folder / "model.safetensors", tensors)
    expected = rows(converted(folder, tmp_path / "whole.gguf", "--type", "f32"), seer.tile)
    tolerance = recorded("smolvlm")["rows_tolerance"]
    assert np.abs(rows(merged, seer.tile) - expected).max() <= tolerance
    assert np.abs(cached - expected).max() <= 2**4 * tolerance < error_of("smolvlm", merged)


@pytest.mark.parametrize(("tensor_type", "tolerance"), [("f16", "tolerance"), ("q8_0", "q8_0_tolerance")])
def test_real_smolvlms_rows_are_those_of_transformers(tmp_path, tensor_type, tolerance):
    model, case = converted(fetched(SMOLVLM), tmp_path / "m.gguf", "--type", tensor_type), recorded("smolvlm-256m")
    assert np.abs(rows(model, (512, 512))[:: case["stride"]] - case["rows"]).max() <= case[tolerance]
