"""`hunch stage` without -m, which gets its layers from the coordinator; and the hashes that machines remember."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import HUNCH, hunch, replies, serve
from servers import wait_until
from stages import Stage

import gguf

ASKED = ("--cold", "--raw", "-c", 256, "-t", 1, "-n", 4, "-s", 1, "--top-logprobs", 3, "one")
MEGABYTE = 1_000_000


def bits(model, *flags):
    return replies(model, *flags, *ASKED)[0]["top_logprobs"]


def kept(folder):
    """Each piece's inode and size. A piece that is sent again has a new inode."""
    return {file.name: (file.stat().st_ino, file.stat().st_size) for file in folder.glob("v1/[0-9a-f]*")}


def bytes_read(process):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{process.pid}/io").read_text())[1])


def test_a_stage_gets_only_its_layers_and_keeps_them_for_a_restart_and_a_new_cut(smol, tmp_path):
    alone = bits(smol)
    with Stage(None, "--secure", "--layers-dir", tmp_path) as stage:
        assert bits(smol, "--stage", stage.join, "--layers", "28,2") == alone
        assert "Receiving 8 MB for layers 28 to 29" in stage.log()
        before = kept(tmp_path)
        assert sum(size for _, size in before.values()) < 7.6 * MEGABYTE

        damaged = max(before, key=lambda name: before[name][1])
        with (tmp_path / "v1" / damaged).open("r+b") as file:
            file.write(b"damage")
        stage.kill()
        stage.start()
        assert bits(smol, "--stage", stage.join, "--layers", "27,3") == alone
        assert "Receiving 5 MB for layers 27 to 29" in stage.log()  # one layer, and that piece
        assert [name for name in before if kept(tmp_path)[name] != before[name]] == [damaged]


def test_a_killed_coordinators_transfer_is_resumed(smol, tmp_path):
    with Stage(None, "--layers-dir", tmp_path) as stage:
        flags = ("--stage", stage.join, "--layers", "20,10")
        with subprocess.Popen([HUNCH, "run", "-m", smol, "--json", *map(str, flags + ASKED)]) as first:
            wait_until(lambda: len(kept(tmp_path)) > 5 or first.poll() is not None)
            first.kill()
        before = kept(tmp_path)
        assert len(before) > 5
        assert bits(smol, *flags) == bits(smol)
        assert before.items() <= kept(tmp_path).items()


def test_it_takes_the_coordinators_cache_types_and_the_list_says_where_the_disk_went(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("HUNCH_CACHE", str(tmp_path))
    with Stage(None) as stage, Stage(None, "-ctk", "q8_0") as warned:
        for types in ((), ("-ctk", "q8_0"), ("-ctv", "q8_0")):
            assert bits(tiny, "--stage", stage.join, *types) == bits(tiny, *types)
        assert stage.log().count("Receiving") == 1
        assert "takes the coordinator's cache types" in warned.log()
    assert f"of layers in {tmp_path / 'layers'}, which you may delete" in hunch("list").stderr


def test_a_ring_with_4_bit_caches_gives_the_bits_of_one_machine(smol):
    types = ("-ctk", "q4_0", "-ctv", "q4_0")
    asked = (*types, *ASKED[:-1], "Once upon a time")
    (alone,) = replies(smol, *asked)
    with Stage(smol, *types) as own, Stage(None) as bare:
        (ring,) = replies(smol, "--stage", own.join, "--stage", bare.join, "--layers", "26,2,2", *asked)
        assert (ring["ids"], ring["top_logprobs"]) == (alone["ids"], alone["top_logprobs"])
        result = hunch("run", "-m", smol, "--json", "--stage", own.join, "-ctk", "q4_0", *ASKED)
        assert result.returncode == 2
        assert "its value cache type is q4_0, and the coordinator's is f16" in result.stderr


def test_only_a_start_with_a_size_that_succeeds_shrinks_the_folder(tmp_path):
    piece = tmp_path / "v1" / ("0" * 64)
    piece.parent.mkdir()
    with piece.open("wb") as sparse:
        sparse.truncate(40_000 * MEGABYTE)
    flags = ("--layers-dir", tmp_path, "--memory", 100)
    with Stage(None, *flags) as stage:
        assert "Up to 40.0 GB" in stage.log()
        assert "port is taken" in hunch("stage", "--listen", stage.address, *flags, "--layers-dir-size", 1).stderr
    assert piece.exists()
    with Stage(None, *flags, "--layers-dir-size", 1):
        assert not piece.exists()


def test_a_stage_with_the_model_remembers_no_hashes(tiny, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HUNCH_CACHE", str(tmp_path))
        stage = Stage(tiny)
    with stage:
        assert bits(tiny, "--stage", stage.join) == bits(tiny)
    assert not (tmp_path / "hashes").exists()


def test_a_split_file(tiny, tmp_path):
    reader, writer = gguf.GGUFReader(tiny), gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=8)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            value = ["\u0100 \u0100"] if name == "tokenizer.ggml.merges" else field.contents()
            writer.add_key_value(name, value, *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, np.array(tensor.data), raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (first,) = tmp_path.glob("m-00001-of-*.gguf")
    with Stage(None) as stage:
        assert bits(first, "--stage", stage.join) == bits(tiny)


def test_a_folder_that_is_too_small_is_named(smol, tmp_path):
    with Stage(None, "--layers-dir", tmp_path, "--layers-dir-size", 5) as stage:
        result = hunch("run", "-m", smol, "--json", "--stage", stage.join, "--layers", "28,2", *ASKED)
        assert result.returncode == 6
        assert "room for only 5 MB of layers on its disk, or in its --layers-dir-size" in result.stderr
        assert "layers 29 to 29" in hunch("run", "-m", smol, "--json", "--stage", stage.join, *ASKED).stderr


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (("--lora", "style.gguf"), 2, "--lora requires --model"),
        (("-m", "m.gguf", "--layers-dir", "layers"), 2, "excludes"),
        (("--layers-dir-size", 0), 2, "--layers-dir-size"),
        (("--layers-dir", "/dev/null/layers"), 6, "set --layers-dir"),
        (("--device", "abacus"), None, "there is no device abacus"),
    ],
)
def test_mistakes_show_at_the_start(flags, code, cause):
    result = hunch("stage", "--listen", "127.0.0.1:0", *flags)
    assert cause in result.stderr
    assert result.returncode == code if code else result.returncode != 0


@pytest.mark.parametrize("user", ["a stage with the model", "a stage without", "the cache folder"])
def test_the_model_is_read_for_its_hashes_once_and_again_after_a_change(tiny, tmp_path, user):
    model = Path(shutil.copy(tiny, tmp_path))
    layer = sum(tensor.n_bytes for tensor in gguf.GGUFReader(model).tensors if tensor.name.startswith("blk.1."))
    with Stage(tiny if user == "a stage with the model" else None) as stage:
        flags = ("--cache-dir", tmp_path / "cache") if user == "the cache folder" else ("--stage", stage.join)

        def read_at_start():
            time.sleep(0.05)  # hashes are not kept of a file that was written a moment ago
            with serve(model, "-t", 1, "--cold", "--no-models-autoload", *flags) as server:
                return bytes_read(server.process)

        read_at_start()
        remembered = read_at_start()
        model.touch()
        assert read_at_start() - remembered > 0.8 * layer
