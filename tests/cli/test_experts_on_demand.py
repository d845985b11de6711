"""A mixture that does not fit in memory."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, hunch, peak_kilobytes, replies, serve
from seeded_checkpoint import write_checkpoint
from test_changed_files import overwrite
from test_families import CASES, tensors_of

import gguf
import hunch as library

ASKED = ("--raw", "--temp", 1, "--seed", 1, "-n", 24, "-t", 2, "--cold", "--top-logprobs", 2)
PROMPT = "".join(chr(33 + 7 * i % 90) for i in range(300))
BODY = {"prompt": PROMPT, "n_predict": 16, "seed": 1, "return_tokens": True, "ignore_eos": True}
NOTICE = "reads experts from the disk"
BUDGET = 200  # MiB


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixture") / "mixture.gguf"
    subprocess.run([sys.executable, ROOT / "bench/random_model.py", "wide-mixture", path, "--skewed"], check=True)
    return path


def answer(model, *flags, **options):
    (reply,) = replies(model, *ASKED, *flags, PROMPT, **options)
    return reply["ids"], reply["top_logprobs"]


def memory(model, *flags):
    return json.loads(hunch("info", model, "--json", *flags).stdout)["memory"]


def figure(server, name):
    return float(re.search(rf"^hunch:expert_{name} (\S+)", server.request("/metrics").text, re.MULTILINE)[1])


def test_a_budget_is_kept_and_changes_no_bit(mixture):
    assert mixture.stat().st_size > 1.5 * (BUDGET << 20)
    expected = answer(mixture)
    assert answer(mixture, "--memory", BUDGET) == expected
    assert answer(mixture, "--memory", BUDGET, "--tree-size", 6) == expected
    assert peak_kilobytes("run", "-m", mixture, *ASKED, "--json", "--memory", BUDGET, PROMPT) < BUDGET << 10


def test_it_needs_no_flag(mixture):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (380 << 20, 380 << 20))

    result = hunch("run", "-m", mixture, "--json", *ASKED, PROMPT, preexec_fn=limit)
    assert result.returncode == 0, result.stderr
    assert NOTICE in result.stderr
    assert json.loads(result.stdout)["ids"] == answer(mixture)[0]


def test_one_that_fits_is_loaded_whole(mixture):
    assert NOTICE not in hunch("run", "-m", mixture, *ASKED, "hello").stderr
    assert memory(mixture)["expert_cache"] is None
    assert memory(mixture, "--memory", 500, "-c", 200_000)["expert_cache"] is None  # the context is cut instead


def test_info_says_what_to_expect(mixture):
    told = memory(mixture, "--memory", BUDGET)
    stored = sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(mixture).tensors if "_exps" in tensor.name)
    assert stored <= told["experts"] < 1.1 * stored
    assert told["experts_a_token"] == stored * 4 // 192
    assert told["weights"] < told["expert_cache"] < (BUDGET << 20) - told["working"]
    text = hunch("info", mixture, "--memory", BUDGET).stdout
    assert "read from the disk" in text and "it fits without all" in text


def test_too_little_for_the_rest_is_refused(mixture):
    result = hunch("run", "-m", mixture, "--memory", 20, "hello")
    assert result.returncode == 6
    assert "memory budget of 20 MiB is too small" in result.stderr


def test_experts_give_way_to_a_long_text(mixture):
    with serve(mixture, "--memory", BUDGET) as server:
        expected = server.json("/completion", BODY)["tokens"]
        roomy = figure(server, "cache_bytes")
        assert 0 < figure(server, "guesses_total") <= figure(server, "misses_total") < figure(server, "uses_total")
        server.json("/completion", BODY | {"prompt": 12 * PROMPT[::-1]})
        assert figure(server, "cache_bytes") < roomy - (5 << 20)
        assert server.json("/completion", BODY)["tokens"] == expected


def test_a_changed_file_ends_the_request_and_the_next_one_loads_it_again(mixture, tmp_path):
    copy = shutil.copy(mixture, tmp_path / "copy.gguf")
    with serve(copy, "--memory", BUDGET) as server:
        expected = server.json("/completion", BODY)["tokens"]
        with server.open("/completion", BODY | {"n_predict": 4000, "stream": True}) as response:
            response.readline()
            os.truncate(copy, 1 << 20)
            assert "has changed since it was opened" in response.read().decode()
        shutil.copy(mixture, copy)
        assert server.json("/completion", BODY)["tokens"] == expected
        assert "since its file has changed" in server.log()


def test_a_damaged_converted_copy_is_made_again_while_it_runs(tmp_path):
    case = CASES["qwen3moe"]
    folder = write_checkpoint(tmp_path / "model", case["config"], tensors_of(case))
    file = library.resolve_model(folder)
    good = file.read_bytes()
    prompt = list(range(1, 60))
    expected = library.Engine(folder).generate(prompt, max_tokens=8, temperature=0).tokens
    engine = library.Engine(folder, expert_cache_bytes=0)
    tensor = [tensor for tensor in gguf.GGUFReader(file).tensors if "ffn_down_exps" in tensor.name][0]
    overwrite(file, b"\x55" * int(tensor.n_bytes), int(tensor.data_offset))
    assert engine.generate(prompt, max_tokens=8, temperature=0).tokens == expected
    assert file.read_bytes() == good


def test_its_experts_give_way_to_another_model(mixture, tiny, tmp_path, home):
    shutil.copy(tiny, tmp_path / "other.gguf")
    with serve(mixture, "--memory", 260, "--models-dir", tmp_path, "--cold", env=home[1]) as server:
        expected = server.json("/completion", BODY)["tokens"]
        alone = figure(server, "cache_bytes")
        server.json("/v1/completions", {"model": "other", "prompt": "hello", "max_tokens": 2})
        assert server.json("/completion", BODY)["tokens"] == expected
        assert "Unloaded" not in server.log()
        assert figure(server, "cache_bytes") < alone - (32 << 20)
