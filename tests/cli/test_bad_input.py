"""Each kind of bad input gets one line that names the cause, and an exit code."""

import json
import os
import resource
import struct

import pytest
from conftest import hunch


def assert_fails(result, code, cause):
    assert (result.returncode, result.stderr.count("\n")) == (code, 1), result.stderr
    assert cause in result.stderr


def with_type(model, type_id):
    at = model.index(b"token_embd.weight") + len("token_embd.weight") + 4 + 2 * 8
    return model[:at] + struct.pack("<I", type_id) + model[at + 4 :]


@pytest.mark.parametrize(
    ("damage", "code", "cause"),
    [
        (lambda model: model[:-100], 4, "is truncated"),
        (lambda model: model[:100], 4, "is truncated"),
        (lambda model: b"", 4, "is not a GGUF file"),
        (lambda model: b"<!doctype html>" + model, 4, "is not a GGUF file"),
        (lambda model: model[:8] + struct.pack("<Q", 1 << 60) + model[16:], 4, "claims 1152921504606846976 tensors"),
        (lambda model: model.replace(b"\0llama", b"\0\x1b[2J\n", 1), 5, r"architecture '\x1b[2J\x0a'"),
        (lambda model: with_type(model, 34), 5, "TQ1_0"),
        (lambda model: with_type(model, 12), 4, "not whole Q4_K blocks"),
        (lambda model: with_type(model, 999), 5, "type 999"),
    ],
)
def test_damaged_models(tiny, tmp_path, damage, code, cause):
    (tmp_path / "m.gguf").write_bytes(damage(tiny.read_bytes()))
    assert_fails(hunch("run", "-m", tmp_path / "m.gguf", "hi"), code, cause)


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["a" * 100, "-c", 64], 8, "the prompt has 108 tokens"),
        ([""], 2, "the prompt is empty"),
        (["-f", "missing.txt"], 3, "missing.txt"),
        (["hi", "--temp", -1], 2, "temperature"),
        (["hi", "--seed", "x"], 2, "--seed"),
        (["hi", "-n", -5], 2, "token limit"),
        (["hi", "-t", 100000], 2, "thread count"),
        (["hi", "--isa", "mmx"], 2, "mmx"),
        (["hi", "--drafters", "suffix,magic"], 2, "magic"),
        (["hi", "--top-logprobs", 3], 2, "--json"),
        (["hi", "--frobnicate"], 2, "--frobnicate"),
    ],
)
def test_bad_flags_and_prompts(tiny, flags, code, cause):
    assert_fails(hunch("run", "-m", tiny, *flags), code, cause)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"prompt": "a"', "the line is not valid JSON"),
        (b'{"question": "a"}', 'expected an object with "messages"'),
        (b'{"prompt": 5}', '"prompt" must be a string'),
        (b'{"messages": [{"role": "user"}]}', "each message needs"),
        (b"[" * 100000, "the line is nested"),
    ],
    ids=range(5),
)
def test_a_bad_line_is_named_and_the_next_is_answered(tiny, tmp_path, line, cause):
    (tmp_path / "p.jsonl").write_bytes(b'{"prompt": "fine"}\n' + line + b'\n{"prompt": "too"}')
    result = hunch("run", "-m", tiny, "-f", tmp_path / "p.jsonl", "--json", "-n", 1)
    assert (result.returncode, f"line 2: {cause}" in result.stderr) == (4, True)
    first, bad, last = map(json.loads, result.stdout.splitlines())
    assert (len(first["ids"]), f"line 2: {cause}" in bad["error"]["message"], len(last["ids"])) == (1, True, 1)


def test_a_file_in_another_encoding_is_refused_before_any_line_is_answered(tiny, tmp_path):
    (tmp_path / "p.jsonl").write_bytes(b'{"prompt": "fine"}\n{"prompt": "caf\xe9"}')
    result = hunch("run", "-m", tiny, "-f", tmp_path / "p.jsonl", "--json")
    assert_fails(result, 4, "line 2: this is not UTF-8")
    assert result.stdout == ""


def test_unknown_models(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "HUNCH_CACHE": str(tmp_path)}
    assert_fails(hunch("run", "-m", "nobody/nothing", "hi", env=offline), 3, "nobody/nothing")
    assert_fails(hunch("run", "-m", "./nothing.gguf", "hi", env=offline), 3, "nothing.gguf")


def test_a_conversion_that_cannot_be_written_leaves_nothing(tiny, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))

    result = hunch("convert", tiny, "-o", tmp_path / "out.gguf", "--type", "f32", preexec_fn=limit)
    assert_fails(result, 6, "cannot write")
    assert list(tmp_path.iterdir()) == []


def test_a_full_output_is_an_error(tiny):
    with open("/dev/full", "w") as full:
        assert_fails(hunch("run", "-m", tiny, "hi", "-n", 4, stdout=full), 6, "No space left")
