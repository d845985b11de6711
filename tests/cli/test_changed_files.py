"""Weights that change or are damaged on the disk, through each way of loading them."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import hunch, replies, serve
from seeded_checkpoint import write_checkpoint
from servers import wait_until
from stages import Stage
from test_families import CASES, converted, tensors_of

import gguf
import hunch as library

CASE = CASES["qwen3"]
ASKED = ("--raw", "--temp", 0, "-n", 8, "-t", 1, "--cold", "--top-logprobs", 2)
BODY = {"prompt": "hello", "n_predict": 8, "temperature": 0, "return_tokens": True}
CHANGED = "has changed since it was opened"


def overwrite(file, data, offset=0):
    """In place, with its time put back."""
    before = file.stat()
    with file.open("r+b") as stream:
        stream.seek(offset)
        stream.write(data)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def answer(model, *flags):
    (reply,) = replies(model, *ASKED, *flags, "hello")
    return reply["ids"], reply["top_logprobs"]


class Copy:
    """A folder's converted copy, damaged in its last layer."""

    def __init__(self, folder):
        self.folder = write_checkpoint(folder, CASE["config"], tensors_of(CASE))
        self.expected = answer(folder)
        self.file = library.resolve_model(folder)
        self.good = self.file.read_bytes()
        self.damage()

    def damage(self):
        tensor = [tensor for tensor in gguf.GGUFReader(self.file).tensors if "ffn_down" in tensor.name][-1]
        overwrite(self.file, b"\x55" * 64, int(tensor.data_offset))

    def is_whole(self):
        return self.file.read_bytes() == self.good


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path / "model")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two files with the same header and other weights."""
    tensors = tensors_of(CASE)
    other = {name: values[::-1].copy() for name, values in tensors.items()}
    return [converted(tmp_path_factory.mktemp("pair") / "m", CASE, each) for each in (tensors, other)]


def test_run_makes_a_damaged_copy_again_and_goes_on(copy):
    result = hunch("run", "-m", copy.folder, *ASKED, "--json", "hello")
    reply = json.loads(result.stdout)
    assert (reply["ids"], reply["top_logprobs"]) == copy.expected
    assert ("is damaged; making it again" in result.stderr, copy.is_whole()) == (True, True)


def test_so_does_a_draft_model(copy, pair):
    answer(pair[0], "-md", copy.folder)
    assert copy.is_whole()


def test_so_does_teach(copy, tmp_path):
    (tmp_path / "prompts.txt").write_text("hello\n")
    result = hunch("teach", "-m", copy.folder, "-f", tmp_path / "prompts.txt", "-n", 4, "-o", tmp_path / "corpus")
    assert (result.returncode, copy.is_whole()) == (0, True), result.stderr


def test_so_does_a_server(copy):
    with serve(copy.folder, "-t", 1) as server:
        assert (server.json("/completion", BODY)["tokens"], copy.is_whole()) == (copy.expected[0], True)


def test_so_does_a_stage_long_after_it_started(copy):
    with Stage(copy.folder) as stage:
        overwrite(copy.file, copy.good)
        own = shutil.copy(copy.file, copy.folder / "own.gguf")
        copy.damage()
        assert answer(own, "--stage", stage.join) == copy.expected
        assert copy.is_whole()


def test_so_does_python(copy, caplog):
    engine = library.Engine(copy.folder, threads=2)
    assert engine.generate(engine.model.tokenize("hello"), max_tokens=8, temperature=0).tokens == copy.expected[0]
    assert ("is damaged" in caplog.text, copy.is_whole()) == (True, True)


@pytest.mark.parametrize("as_draft", [False, True])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_second_engine_refuses_a_file_that_was_written(pair, tmp_path, as_draft, is_cut):
    model = library.Model(shutil.copy(pair[0], tmp_path))

    def load():
        return library.Engine(pair[0], draft=model, threads=1) if as_draft else library.Engine(model, threads=1)

    load()
    if is_cut:
        os.truncate(model.path, 5000)
    else:
        overwrite(model.path, pair[1].read_bytes())
    with pytest.raises(library.Error, match=CHANGED):
        load()


@pytest.mark.parametrize("way", ["cp", "mv"])
def test_a_server_wakes_with_the_new_model(pair, tmp_path, way):
    served, other = (shutil.copy(file, tmp_path / name) for file, name in zip(pair, ("a.gguf", "b.gguf"), strict=True))
    with serve(served, "-t", 1, "--sleep-idle-seconds", 1) as server:
        before = server.json("/completion", BODY)["tokens"]
        subprocess.run([way, other, served], check=True)
        wait_until(lambda: server.json("/props")["is_sleeping"])
        assert server.json("/completion", BODY)["tokens"] == answer(pair[1])[0] != before


def test_a_coordinator_that_loses_a_stage_never_mixes_two_files(pair, tmp_path):
    served = shutil.copy(pair[0], tmp_path)
    with Stage(pair[0]) as stage, serve(served, "-t", 1, "--stage", stage.join, "--stage-wait", 1) as server:
        server.json("/completion", BODY)
        shutil.copyfile(pair[1], served)
        stage.kill()
        response = server.request("/completion", BODY)
        assert "changed" in response.text or response.json()["tokens"] == answer(pair[1])[0]
        assert server.process.poll() is None


def test_a_stage_says_that_its_file_has_changed(pair, tiny, tmp_path):
    own = shutil.copy(pair[0], tmp_path)
    with Stage(own) as stage:
        for new in (pair[1], tiny):
            shutil.copyfile(new, own)
            result = hunch("run", "-m", new, *ASKED, "--json", "--stage", stage.join, "hello")
            assert (result.returncode != 0, result.stdout, CHANGED in result.stderr) == (True, "", True), result.stderr
