"""GPUs, as far as ggml's own CPU device can stand in for one."""

import bisect
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import HUNCH, ROOT, hunch, replies, serve
from embedder_cases import CASES
from embedders import tiny_decoder_embedder, tiny_embedder
from seers import recorded
from stages import Stage
from test_image_encoders import converted, converted_seer
from test_seeing import error_in_chat

DEVICE = ("--device", "ggml-cpu")
GREEDY = ("--temp", 0, "-n", 24, "--cold")
# The conformance suite's bound for 20 products of 64 terms, summed in halves.
HALVES = 3 * 2**-11 / 3**0.5 * (2 + 64 / 2) ** 0.5 * 20**0.5


@pytest.fixture(scope="module")
def devices():
    return json.loads(hunch("info", "--devices", "--json").stdout)


@pytest.fixture
def ggml(devices):
    if devices["trouble"]:
        assert "CI" not in os.environ, devices["trouble"]
        pytest.skip(devices["trouble"])


def test_a_program_without_the_module_runs_on_the_cpu_and_says_why(tiny, tmp_path):
    alone = tmp_path / "hunch"
    alone.write_bytes(HUNCH.read_bytes())
    alone.chmod(0o700)

    def run(*args):
        return subprocess.run([alone, *map(str, args)], capture_output=True, text=True, errors="replace")

    assert "built without ggml" in run("info", "--devices").stdout
    assert run("run", "-m", tiny, "--device", "auto", "-ngl", 99, *GREEDY, "hi").returncode == 0
    named = run("run", "-m", tiny, "--device", "CUDA0", "hi")
    assert (named.returncode, "built without ggml" in named.stderr) == (5, True)

    (tmp_path / "hunch-ggml.so").write_text("damaged")
    broken = run("run", "-m", tiny, "--device", "auto", *GREEDY, "hi")
    assert (broken.returncode, "Running on the CPU, since the ggml module does not load" in broken.stderr) == (0, True)


def test_devices_are_listed_and_auto_takes_only_a_gpu(ggml, devices, tiny):
    kinds = {device["name"]: device["kind"] for device in devices["devices"]}
    assert kinds["ggml-cpu"] == "CPU"
    assert kinds.get(devices["auto"], "GPU") == "GPU"
    result = hunch("run", "-m", tiny, "--device", "TPU9", "hi")
    assert (result.returncode, "takes one of auto, cpu, " in result.stderr) == (3, True)


@pytest.mark.parametrize(
    "flags", [(), ("-ngl", 11), *(("--tree-size", 12, "-ctk", each, "-ctv", each) for each in ("q8_0", "q4_0"))]
)
def test_a_real_model_answers(ggml, smol, flags):
    result = hunch("run", "-m", smol, *DEVICE, *GREEDY, *flags, "What is the capital of France?")
    assert "Paris" in result.stdout
    assert ("runs 11 of the 30 layers" if "-ngl" in flags else "runs all 30 layers") in result.stderr


def test_drafts_give_only_the_targets_own_tokens(ggml, smol):
    prompt = "Repeat this: one two three four five six seven eight nine ten."
    (reply,) = replies(smol, *DEVICE, *GREEDY, "-md", smol, "--tree-size", 6, "--top-logprobs", 1, prompt)
    assert reply["timings"]["draft_n_accepted"] > 5
    assert reply["ids"] == [step[0][0] for step in reply["top_logprobs"]]


def test_a_small_device_gets_a_smaller_plan_and_a_tiny_one_an_error(ggml, smol):
    def placement(mebibytes, *flags):
        result = hunch("info", smol, *DEVICE, "--device-memory", mebibytes, "--json", *flags)
        return json.loads(result.stdout)["placement"] if result.returncode == 0 else result.stderr

    assert "all 30 layers" in placement(4000)
    assert " of the 30 layers" in placement(900)
    assert "all 30 layers" in placement(900, "-c", 256)
    assert "has no room" in placement(100)


def test_a_drafter_that_was_not_asked_for_pushes_no_layer_off_the_device(ggml, tiny, tmp_path):
    model = shutil.copy(tiny, tmp_path / "m.gguf")
    subprocess.run([HUNCH.parent / "tests/write_random_model", tmp_path / "dflash-m.gguf"], check=True)

    def info(mebibytes):
        result = hunch("info", model, *DEVICE, "-c", 4096, "--device-memory", mebibytes, "--json")
        return result.stdout

    least = bisect.bisect(range(4096), False, key=lambda mebibytes: "runs all" in info(mebibytes))
    assert "no memory left" in info(least)
    assert "no memory left" not in info(2 * least + 200)


def test_experts_leave_the_device_before_layers_do(ggml, tmp_path):
    model = tmp_path / "mixture.gguf"
    subprocess.run([sys.executable, ROOT / "bench/random_model.py", "small-mixture", model], check=True)

    def placement(*flags):
        return json.loads(hunch("info", model, *DEVICE, "-c", 64, "--json", *flags).stdout)["placement"]

    assert "experts" not in placement()
    assert "all 4 layers, with the experts of 4 in RAM" in placement("--cpu-moe")
    assert "all 4 layers, with the experts of 3 in RAM" in placement("-ncmoe", 3)
    tightest = next(size for size in range(700, 400, -10) if "experts" in placement("--device-memory", size))
    assert "all 4 layers, with the experts of 1 in RAM" in placement("--device-memory", tightest)
    assert replies(model, *DEVICE, *GREEDY, "--cpu-moe", "hi")[0]["ids"]


def test_props_say_whether_replies_are_exact(ggml, tiny):
    def props(*flags):
        with serve(tiny, *flags) as server:
            assert server.json("/completion", {"prompt": "hi", "n_predict": 4, "temperature": 0})["tokens_predicted"]
            body = server.json("/props")
            return body["device"], body["exact"]

    assert props() == ("cpu", True)
    assert props("-dev", "CUDA9,ggml-cpu", "-ngl", 1) == ("ggml-cpu", False)
    assert props(*DEVICE, "-ngl", 0) == ("cpu", True)
    with Stage(tiny, *DEVICE) as stage:
        assert props("--stage", stage.join) == ("cpu", False)


@pytest.mark.parametrize(("write", "staying"), [(tiny_embedder, {"main"}), (tiny_decoder_embedder, set())])
def test_a_device_holds_one_model_whatever_the_first_is(ggml, tiny, home, tmp_path_factory, write, staying):
    shelf = tmp_path_factory.mktemp("shelf")
    for name in ("one", "two"):
        shutil.copy(tiny, shelf / f"{name}.gguf")
    first = write(tmp_path_factory.mktemp("embedder"))
    with serve(first, "-a", "main", *DEVICE, "--models-dir", shelf, "-c", 64, "-t", 1, env=home[1]) as server:
        for name in ("one", "two"):
            server.json("/completion", {"model": name, "prompt": "a", "n_predict": 1})
            assert {model["name"] for model in server.json("/api/ps")["models"]} == {name, *staying}


def embedded(model, *flags):
    """The numbers for two texts, and the log."""
    result = hunch("embed", "-m", model, "-t", 1, *flags, "the first text", "and another")
    assert result.returncode == 0, result.stderr
    lines = sorted(map(json.loads, result.stdout.splitlines()), key=lambda line: line["index"])
    return np.array([line.get("embedding", line.get("logit")) for line in lines], float), result.stderr


@pytest.mark.parametrize(
    ("case", "flags"), [("bert-mean", ()), ("nomic-bert", ()), ("bert-reranker", ("--query", "a text"))]
)
def test_an_encoder_runs_on_the_cpu_with_a_notice(ggml, tmp_path, case, flags):
    model = CASES[case].write(tmp_path)
    numbers, log = embedded(model, *DEVICE, *flags)
    assert "Running on the CPU, since ggml-cpu has no kernels for encoders" in log
    assert np.array_equal(numbers, embedded(model, *flags)[0])


@pytest.mark.parametrize(("case", "flags"), [("qwen3-embedding", ()), ("qwen3-logit-score", ("--query", "a text"))])
def test_a_decoder_embeds_and_ranks_on_the_device(ggml, tmp_path, case, flags):
    model = converted(CASES[case].write(tmp_path / "source"), tmp_path / "m.gguf", "--type", "f32")
    numbers, log = embedded(model, *DEVICE, *flags)
    assert "ggml-cpu" in log and "runs all" in log
    expected = embedded(model, *flags)[0]
    assert np.linalg.norm(numbers - expected) <= HALVES * np.linalg.norm(expected)


def test_a_servers_embedder_stays_on_the_cpu_with_a_notice(ggml, tiny, tmp_path):
    flags = ("--embedding-model", tiny_decoder_embedder(tmp_path), "--embedding-alias", "vectors", "-c", 64, "-t", 1)
    with serve(tiny, *DEVICE, *flags) as server:
        assert "vectors runs on the CPU" in server.log()
    with serve(tiny, *flags) as server:
        assert "runs on the CPU" not in server.log()


def test_an_image_encoder_runs_on_the_cpu_with_a_notice(ggml, tmp_path):
    with serve(converted_seer(tmp_path, "smolvlm")[0], *DEVICE, "-c", 512, "-t", 1, "--cold") as server:
        assert "The image encoder runs on the CPU, since ggml-cpu has no kernels" in server.log()
        assert error_in_chat("smolvlm", server) <= recorded("smolvlm")["logprobs_tolerance"]
