import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hunch
from hunch._hub import hub_options

from .support import BUILD, END, fails


def test_it_describes_the_file(model):
    assert (model.architecture, model.layers, model.width, model.vocabulary_size) == ("llama", 2, 96, 258)
    assert model.context_length == 1 << 20


def test_the_version_is_the_programs():
    assert hunch.__version__ in subprocess.check_output([BUILD / "hunch", "--version"], text=True).split()


def test_text_survives_tokenizing(model):
    tokens = model.tokenize("naïve 🙂")
    assert len(tokens) == len("naïve 🙂".encode())
    assert model.detokenize(tokens) == model.detokenize(np.array(tokens)) == "naïve 🙂"


def test_a_marker_is_a_token_in_a_raw_prompt_and_text_in_a_message(model):
    messages = [{"role": "user", "content": "<|im_end|>"}]
    assert model.render_chat(messages) == "<|im_start|>user\n<|im_end|><|im_end|><|im_start|>"
    assert model.tokenize(model.render_chat(messages)).count(END) == 2
    assert model.tokenize_chat(messages).count(END) == 1


def test_half_an_emoji_becomes_the_replacement_character(model):
    assert model.tokenize("a\ud83d") == model.tokenize("a\ufffd")
    assert model.render_chat([{"role": "user", "content": "a\ud83d"}]).startswith("<|im_start|>user\na\ufffd<")


def test_an_image_is_refused(model):
    with fails("unsupported", "cannot see images"):
        model.tokenize_chat([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}])


def test_errors_have_their_kinds(model, tmp_path):
    (tmp_path / "junk.gguf").write_bytes(b"junk" * 100)
    with fails("bad_file", "junk.gguf"):
        hunch.Model(tmp_path / "junk.gguf")
    with fails("not_found", "missing"):
        hunch.Model(tmp_path / os.fsdecode(b"missing\xff.gguf"))
    with fails("invalid_argument"):
        model.detokenize([258])
    with pytest.raises(hunch.Error):
        hunch.BlockModel(model.path)


def test_an_error_can_pass_between_processes():
    copy = pickle.loads(pickle.dumps(hunch.Error("io", "the disk is full")))
    assert (copy.kind, str(copy)) == ("io", "the disk is full")


def test_the_environment_is_read_as_by_the_program(monkeypatch, tmp_path):
    for name in ("HUNCH_CACHE", "HF_HUB_CACHE", "HF_HOME", "HF_TOKEN_PATH", "HF_TOKEN"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "~/caches")
    (tmp_path / "caches/huggingface").mkdir(parents=True)
    (tmp_path / "caches/huggingface/token").write_text("stored\n")
    options = hub_options()
    assert (options.cache, options.hub_cache) == (tmp_path / "caches/hunch", tmp_path / "caches/huggingface/hub")
    assert (options.token, options.offline) == ("stored", True)

    monkeypatch.setenv("HF_TOKEN", "given")
    monkeypatch.setenv("HUNCH_CACHE", "/elsewhere")
    assert (hub_options().token, hunch.cache_folder()) == ("given", Path("/elsewhere"))


def test_a_hub_name_is_found_in_the_hubs_cache(model):
    repository = Path(os.environ["HF_HUB_CACHE"], "models--owner--tiny")
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("a" * 40)
    file = repository / "snapshots" / ("a" * 40) / "tiny-Q8_0.gguf"
    file.parent.mkdir(parents=True)
    file.symlink_to(model.path)
    assert hunch.Model("owner/tiny:Q8_0").path.samefile(model.path)


def test_the_stub_names_what_the_module_has():
    stub = {}
    exec(Path(hunch.__file__).with_name("_native.pyi").read_text(), stub)

    def public(names):
        return {name for name in names if not name.startswith("_")}

    own = {name: each for name, each in stub.items() if callable(each) and each.__module__ in ("builtins", None)}
    assert public(own) | set(stub["__annotations__"]) == public(dir(hunch._native))
    for name, described in own.items():
        if isinstance(described, type):
            members = public([*vars(described), *described.__annotations__])
            assert members == public(dir(getattr(hunch._native, name))), name


def test_training_says_what_to_install():
    script = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('hunch.train', run_name='__main__')"
    result = subprocess.run([sys.executable, "-c", script, "corpus", "-o", "out"], capture_output=True, text=True)
    assert result.returncode == 5
    assert "pip install '.[train]'" in result.stderr
