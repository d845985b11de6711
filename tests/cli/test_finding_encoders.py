"""Every way by which an image encoder reaches its model: caches, folders, repositories and Ollama's files."""

import shutil

import numpy as np
import pytest
from conftest import hunch, serve
from mock_hub import running_hub
from ollama_files import install
from seeded_checkpoint import ungrouped
from seers import recorded, tiny_seer
from test_image_encoders import converted, converted_seer, copy_of, edit_json, error_of, read_file, rows, why_blind
from test_library import listed
from vision_cases import SEERS

TILE = SEERS["smolvlm"].tile


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """SmolVLM's two files, as another program would have written them."""
    files = converted_seer(tmp_path_factory.mktemp("pair"), "smolvlm")
    for file in files:
        read_file(file).write(file)
    return files


def stock(folder, pair, *names):
    """A name that starts with ! is for an encoder of another model with the same shapes. Returns the first file."""
    model, encoder = pair
    for name in names:
        path = folder / name.removeprefix("!")
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.startswith("!"):
            own = read_file(encoder)
            own.changed(tensors={"mm.model.fc.weight": -own.tensors["mm.model.fc.weight"]}).write(path)
        else:
            shutil.copy(encoder if "mmproj" in name else model, path)
    return folder / names[0]


def sees_rightly(model, case="smolvlm"):
    return error_of(case, model) <= recorded(case)["rows_tolerance"]


@pytest.mark.parametrize(
    "names",
    [
        "Eye-4B-Q4_K_M.gguf Eye-4B-UD-Q8_K_XL.gguf mmproj-F16.gguf !mmproj-BF16.gguf",
        "eye-4b-q4_0.gguf mmproj-model-f16-4B.gguf !mmproj-model-f16-12B.gguf",
        "Eye.i1-IQ4_XS.gguf Other.Q4_0.gguf Eye.mmproj-Q8_0.gguf !Eye.mmproj-f16.gguf !Other.mmproj-Q8_0.gguf",
        "eye-Q4_0.gguf eye-tuned-Q4_0.gguf mmproj-eye-f16.gguf !mmproj-eye-tuned-Q8_0.gguf !mmproj-Q8_0.gguf",
        "m-f16.gguf m-q8_0.gguf mmproj-m-f16.gguf !mmproj-m-q8_0.gguf",
        "a_Eye-GGUF_eye-Q8_0.gguf b_X-GGUF_x.gguf a_Eye-GGUF_mmproj-f16.gguf !b_X-GGUF_mmproj-Q8_0.gguf",
    ],
)
def test_a_model_finds_its_own_encoder_beside_it(tmp_path, pair, names):
    assert sees_rightly(stock(tmp_path, pair, *names.split()))


@pytest.mark.parametrize(
    "names",
    [
        "eye-Q8_0.gguf other-Q8_0.gguf !mmproj-F16.gguf",
        "eye-Q8_0.gguf !mmproj-other-F16.gguf",
        "eye-tuned-Q8_0.gguf eye-Q8_0.gguf !mmproj-eye-F16.gguf",
        "a_Eye-GGUF_eye-Q8_0.gguf !b_X-GGUF_mmproj-f16.gguf",
    ],
)
def test_an_encoder_that_may_be_another_models_is_not_taken(tmp_path, pair, names):
    assert "known to be its own" in why_blind(stock(tmp_path, pair, *names.split()))


def test_an_encoders_header_may_name_its_model(tmp_path, pair):
    model = stock(tmp_path, pair, "eye-4b-Q8_0.gguf", "other-Q8_0.gguf")
    read_file(pair[1]).changed({"general.name": "Eye 4B"}).write(tmp_path / "mmproj-F16.gguf")
    assert sees_rightly(model)
    assert "known to be its own" in why_blind(tmp_path / "other-Q8_0.gguf")


def test_an_encoder_that_an_earlier_conversion_left_is_not_taken(tmp_path):
    converted(tiny_seer(tmp_path / "first", "smolvlm"), tmp_path / "m.gguf")
    encoder = tmp_path / "mmproj-m.gguf"
    earlier = encoder.read_bytes()
    (tiny_seer(tmp_path / "second", "smolvlm") / "preprocessor_config.json").unlink()
    model = converted(tmp_path / "second", tmp_path / "m.gguf")
    assert not encoder.exists()
    encoder.write_bytes(earlier)
    assert "from another model, first" in why_blind(model)


def test_conversion_replaces_its_own_encoder_but_no_other(tmp_path):
    seer, model, encoder = tiny_seer(tmp_path / "seer", "smolvlm"), tmp_path / "m.gguf", tmp_path / "mmproj-m.gguf"
    encoder.write_bytes(b"the user's")
    assert "which hunch did not write" in hunch("convert", seer, "-o", model).stderr
    assert encoder.read_bytes() == b"the user's" and not model.exists()
    encoder.unlink()
    converted(seer, model)
    assert sees_rightly(converted(seer, model, "--type", "f32"))


def test_an_encoder_that_is_turned_off_is_not_converted(tmp_path):
    seer, env = tiny_seer(tmp_path / "seer", "smolvlm"), {"HUNCH_CACHE": str(tmp_path / "cache")}
    assert hunch("run", "-m", seer, "--no-mmproj", "-n", 1, "hi", env=env).returncode == 0
    assert list(tmp_path.glob("cache/**/*.gguf")) and not list(tmp_path.glob("cache/**/*.mmproj"))


def test_a_bad_encoder_stops_the_model_only_if_it_was_named(tmp_path, pair):
    model, encoder, own = stock(tmp_path, pair, "m.gguf"), tmp_path / "mmproj-m.gguf", read_file(pair[1])
    narrow = {"mm.model.fc.weight": own.tensors["mm.model.fc.weight"][:32]}
    for cause, write in {
        "truncated": lambda: encoder.write_bytes(pair[1].read_bytes()[:-100]),
        "not a GGUF": lambda: encoder.write_bytes(b""),
        "no image encoder": lambda: shutil.copy(model, encoder),
        "'pixtral' is not supported": lambda: own.changed({"projector_type": "pixtral"}).write(encoder),
        "does not go with the architecture llama": lambda: own.changed({"projector_type": "gemma3"}).write(encoder),
        "a model of width 32": lambda: own.changed(tensors=narrow).write(encoder),
    }.items():
        write()
        assert hunch("run", "-m", model, "-n", 1, "--cold", "hi").returncode == 0
        found, named = why_blind(model), why_blind(model, encoder)
        assert cause in named
        assert found == f"mmproj-m.gguf cannot be used: {named}"
    assert "turned off" in why_blind(pair[0], "")


def test_a_converted_copy_gains_and_keeps_its_encoder(tmp_path):
    folder = tiny_seer(tmp_path / "seer", "smolvlm")
    copy = copy_of(folder, tmp_path)
    expected, written = rows(copy, TILE), copy.stat().st_mtime_ns
    for file in copy.parent.glob("*.mmproj*"):  # as an earlier version left it
        file.unlink()
    assert "no image encoder" in why_blind(copy)
    copy_of(copy, tmp_path)
    assert (rows(copy, TILE) == expected).all()

    encoder = copy.with_suffix(".gguf.mmproj")
    whole = encoder.read_bytes()
    encoder.write_bytes(whole[:-999] + bytes(999))
    assert (rows(copy, TILE) == expected).all()
    assert encoder.read_bytes() == whole

    edit_json(folder / "preprocessor_config.json", lambda old: old | {"image_mean": [0, 0, 0]})
    changed = rows(copy_of(folder, tmp_path), TILE)
    assert (changed != expected).any()
    assert copy.stat().st_mtime_ns == written

    shutil.rmtree(folder)
    assert (rows(copy_of(copy, tmp_path), TILE) == changed).all()
    env = {"HUNCH_CACHE": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    assert listed(env)["seer"]["bytes"] == sum(file.stat().st_size for file in copy.parent.iterdir())
    assert hunch("rm", "seer", env=env).returncode == 0
    assert not list(copy.parent.iterdir())


def test_a_repository_of_safetensors_brings_its_processor(home, tmp_path):
    folder, env = home
    with running_hub(env) as hub:
        hub.files = {file.name: file.read_bytes() for file in tiny_seer(tmp_path / "seer", "smolvlm").iterdir()}
        assert hunch("pull", "owner/repo", env=hub.env).returncode == 0
        (copy,) = folder.glob(".cache/hunch/converted/*.gguf")
        expected = rows(copy, TILE)
        for file in [*folder.rglob("preprocessor_config.json"), *folder.rglob("*.mmproj*")]:  # an earlier version's
            file.unlink()
        assert hunch("run", "-m", "owner/repo", "-n", 1, "hi", env=env).returncode == 0
        assert "lacks preprocessor_config.json" in why_blind(copy)
        assert hunch("run", "-m", "owner/repo", "-n", 1, "hi", env=hub.env).returncode == 0
        assert (rows(copy, TILE) == expected).all()


def test_a_gguf_repository_brings_one_encoder_which_goes_with_its_last_model(home, pair):
    folder, env = home
    model, encoder = (file.read_bytes() for file in pair)
    with running_hub(env) as hub:
        hub.files = {"eye-Q4_0.gguf": model, "Q8_0/eye-Q8_0.gguf": model + bytes(32), "mmproj-F16.gguf": encoder}
        hub.files |= {"mmproj-BF16.gguf": b"bf16", "mmproj-F32.gguf": b"f32"}
        for tag in ("Q4_0", "Q8_0"):
            assert hunch("pull", f"owner/repo:{tag}", env=hub.env).returncode == 0
        assert [name for name in hub.asked if "mmproj" in name] == ["mmproj-F16.gguf"]
    assert {name: each["bytes"] >= len(model + encoder) for name, each in listed(env).items()} == {
        "owner/repo:Q4_0": True,
        "owner/repo:Q8_0": True,
    }
    assert hunch("rm", "owner/repo:Q4_0", env=env).returncode == 0
    assert sees_rightly(next(folder.rglob("eye-Q8_0.gguf")))
    assert hunch("rm", "owner/repo:Q8_0", env=env).returncode == 0
    assert not list(folder.glob(".cache/huggingface/hub/models--*"))


def test_ollamas_projector_layer_is_found_and_converted(home, pair):
    folder, env = home
    install(folder, "eye", pair[0], projector=pair[1].read_bytes())
    assert sees_rightly(converted("eye", folder / "m.gguf", "--type", "f32", env=env))
    llava = read_file(pair[1]).changed({"projector_type": "mlp"})
    llava.write(folder / "llava")
    install(folder, "llava", pair[0], projector=(folder / "llava").read_bytes())
    assert hunch("run", "-m", "llava", "-n", 1, "--cold", "hi", env=env).returncode == 0


def ollamas_encoder(case):
    """Its keys and tensors, from the checkpoint's names and as Ollama's converter writes them."""
    seer = SEERS[case]
    vision, tensors = seer.config["vision_config"], seer.tensors(ungrouped(recorded(case)["tensors"]))
    keys = {"block_count": 2, "embedding_length": 32, "attention.head_count": 2, "patch_size": vision["patch_size"]}
    if case == "gemma3":
        names = {"vision_tower.vision_model.": "v.", "embeddings.": "", "encoder.layers": "blk"}
        names |= {"self_attn.out_proj": "attn_output", "multi_modal_projector": "mm", "n_weight": "n.weight"}
        names |= {f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"}
        tensors["multi_modal_projector.mm_soft_emb_norm.weight"] += 1
        keys |= {"image_size": 64}
    else:
        names = {"model.visual": "v", "patch_embed.proj": "patch_embed", "blocks": "blk", "attn.proj": "attn_out"}
        for name in [name for name in tensors if "attn.qkv" in name]:
            parts = zip("qkv", np.split(tensors.pop(name), 3), strict=True)
            tensors |= {name.replace("attn.qkv", f"attn_{part}"): values for part, values in parts}
        kernel = "model.visual.patch_embed.proj.weight"
        tensors[kernel] = tensors[kernel].reshape(-1, 2, 4, 4)
        keys |= {"spatial_merge_size": 2, "shortest_edge": 256, "longest_edge": 2048}
    own = {}
    for name, values in tensors.items():
        for old, new in names.items():
            name = name.replace(old, new)
        if name.startswith(("v.", "mm.")):
            own[name] = values
    keys |= {name: seer.processor[name] for name in ("image_mean", "image_std")}
    return {f"vision.{name}": value for name, value in keys.items()} | {"mm.tokens_per_image": 16}, own


@pytest.mark.parametrize("case", ["gemma3", "gemma4", "qwen35"])
def test_ollamas_single_files_hold_their_encoders(tmp_path, case):
    model, encoder = converted_seer(tmp_path, case)
    if case == "gemma4":  # which has llama.cpp's names
        keys = {name: value for name, value in read_file(encoder).keys.items() if name.startswith("vision.")}
        unstated = ("image_mean", "image_std", "is_joint", "max_soft_tokens", "image_size", "projection_dim")
        keys = {name: value for name, value in keys.items() if not name.endswith(unstated)}
        tensors = read_file(encoder).tensors | {"v.blk.0.out_scale.weight": np.ones(1, np.float32)}
        tensors |= dict.fromkeys(("v.clamp_data", "a.blk.0.ln1.weight", "mm.a.fc.bias"), np.zeros(60, np.float32))
    else:
        keys, tensors = ollamas_encoder(case)
    encoder.unlink()
    if case != "gemma3":
        keys.pop("mm.tokens_per_image", None)
    read_file(model).changed(keys, tensors).write(model)
    assert sees_rightly(model, case)
    assert sees_rightly(converted(model, tmp_path / "apart.gguf", "--type", "f32"), case)


def test_a_server_says_which_stored_models_see(home, pair, tiny):
    folder, env = home
    install(folder, "eye", pair[0], projector=pair[1].read_bytes())
    install(folder, "blind", pair[0])
    with serve(tiny, "-c", 256, env=env) as server:
        shown = {name: server.json("/api/show", {"model": name})["capabilities"] for name in ("eye", "blind")}
    assert ("vision" in shown["eye"], "vision" in shown["blind"]) == (True, False)
