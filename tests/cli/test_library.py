"""hunch pull, list and rm, with the folders of other programs."""

import hashlib
import json
import os
import pty
import resource

import pytest
from conftest import expect_fetched, hunch, replies
from mock_hub import running_hub


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def add_to_ollama(home, name, model, **others):
    def layer(kind, data):
        digest = hashlib.sha256(data).hexdigest()
        put(home / f".ollama/models/blobs/sha256-{digest}", data)
        return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    layers = [layer(kind, data) for kind, data in ({"model": model} | others).items()]
    manifest = {"schemaVersion": 2, "config": layer("config", json.dumps({"name": name}).encode()), "layers": layers}
    return put(home / ".ollama/models/manifests/registry.ollama.ai" / name, json.dumps(manifest).encode())


def listed(env):
    return {model["name"]: model for model in json.loads(hunch("list", "--json", env=env).stdout)["models"]}


@pytest.fixture
def stocked(home, tiny):
    folder, env = home
    model = tiny.read_bytes()
    put(folder / ".lmstudio/models/maker/Tiny-GGUF/Tiny-Q8_0.gguf", model)
    put(folder / ".lmstudio/models/maker/Tiny-GGUF/mmproj-F16.gguf", b"eyes")
    put(folder / ".cache/llama.cpp/flat.gguf", model)
    put(folder / ".cache/llama.cpp/broken\x1b.gguf", b"nothing")
    add_to_ollama(folder, "library/small/latest", model, license=b"shared")
    add_to_ollama(folder, "library/small/copy", model, license=b"shared")
    add_to_ollama(folder, "someone/tuned/v1", model, adapter=b"more")
    return folder, env


def test_an_empty_machine_says_how_to_begin(home):
    result = hunch("list", env=home[1])
    assert (result.returncode, result.stdout, "hunch pull" in result.stderr) == (0, "", True)


def test_other_programs_files_are_listed_and_run_in_place(stocked, tiny):
    folder, env = stocked
    models = listed(env)
    assert {name: model["keeper"] for name, model in models.items() if not model["trouble"]} == {
        "maker/Tiny-GGUF:Q8_0": "LM Studio",
        "flat": "llama.cpp",
        "small:latest": "Ollama",
        "small:copy": "Ollama",
        "someone/tuned:v1": "Ollama",
    }
    assert models["flat"]["bytes"] == tiny.stat().st_size
    assert "is not a GGUF file" in hunch("list", env=env).stdout

    flags = ("--temp", 0, "-n", 5, "--cold", "hi")
    (expected,) = replies(tiny, *flags)
    for name in ("maker/Tiny-GGUF:Q8_0", "flat", "small", "small:copy"):
        assert replies(name, *flags, env=env)[0]["ids"] == expected["ids"]
    assert "is not a GGUF file" in hunch("run", "-m", "someone/tuned:v1", "hi", env=env).stderr, "its adapter"
    assert not (folder / ".cache/hunch").exists()


def test_rm_asks_before_it_deletes_another_programs_file(stocked):
    folder, env = stocked

    def answer(text):
        ours, theirs = pty.openpty()
        os.write(ours, text)
        result = hunch("rm", "flat", env=env, stdin=theirs)
        os.close(ours)
        os.close(theirs)
        return result

    silent = hunch("rm", "flat", env=env)
    assert (silent.returncode, "add --yes" in silent.stderr) == (2, True)
    assert (answer(b"\n").returncode, "flat" in listed(env)) == (1, True)
    assert hunch("rm", "--yes", "flat", "typo", env=env).returncode == 3
    assert str(folder / ".cache/llama.cpp/flat.gguf") in answer(b"y\n").stderr
    assert "flat" not in listed(env)


def test_a_blob_goes_with_the_last_ollama_model_that_has_it(stocked):
    folder, env = stocked
    assert hunch("rm", "-y", "small", "someone/tuned:v1", env=env).returncode == 0
    assert replies("small:copy", "-n", 1, "--cold", "hi", env=env)
    assert hunch("rm", "-y", "small:copy", env=env).returncode == 0
    assert not list((folder / ".ollama/models/blobs").iterdir())


def test_a_download_of_which_nothing_fits_leaves_no_file(home, tiny):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    with running_hub(home[1]) as hub:
        hub.files["m-Q8_0.gguf"] = tiny.read_bytes()
        result = hunch("pull", "owner/repo", env=hub.env, preexec_fn=fill_disk)
    assert ".incomplete: File too large" in result.stderr
    assert not list(home[0].rglob("blobs/*"))


def test_pull_list_and_rm_a_real_model(home, smol):
    folder, env = home
    env = {name: value for name, value in os.environ.items() if name.startswith("HF_")} | env
    env |= {"HF_HOME": str(folder / "hf"), "HF_HUB_CACHE": str(folder / "hf/hub"), "HF_HUB_OFFLINE": "0"}
    pulled = hunch("pull", smol, env=env)
    expect_fetched(smol, pulled)
    assert f"{smol} is ready" in pulled.stderr

    def on_disk():
        return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file() and not path.is_symlink())

    assert 0 <= on_disk() - listed(env)[smol]["bytes"] < 100
    assert hunch("rm", "--converted", smol, env=env).returncode == 0
    assert 200e6 < on_disk() < 300e6
    assert hunch("rm", smol, env=env).returncode == 0
    assert (listed(env), on_disk()) == ({}, 0)
