"""`--device auto`, with a module that shows ggml's CPU device as a GPU, and can give it faults."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import HUNCH, ROOT, hunch, replies, serve
from stages import Stage

FLAGS = ("-t", 1, "-c", 64)
SLOW_CPU = (*FLAGS, "--isa", "scalar")  # many times slower than the stand-in, which skips the timed passes
GREEDY = ("--temp", 0, "-n", 4, "--raw", "--drafters", "none")
TRYING, WRONG = "Trying Fake0 against the CPU", "Running on the CPU, since Fake0 gave wrong results"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    module = HUNCH.parent / "tests/fake_gpu.so"
    if not module.exists():
        assert "CI" not in os.environ
        pytest.skip("this build has no ggml")
    folder = tmp_path_factory.mktemp("program")
    (folder / "hunch-ggml.so").symlink_to(module)
    (folder / "hunch-grpc.so").symlink_to(HUNCH.parent / "hunch-grpc.so")
    return shutil.copy(HUNCH, folder)


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    model = tmp_path_factory.mktemp("mixture") / "mixture.gguf"
    subprocess.run([sys.executable, ROOT / "bench/random_model.py", "small-mixture", model], check=True)
    return model


@pytest.fixture(autouse=True)
def verdicts(tiny, program, tmp_path, monkeypatch):
    """Their folder. The GPU is wrong unless a test says otherwise."""
    for module in ("conftest", "stages"):
        monkeypatch.setattr(f"{module}.HUNCH", program)
    monkeypatch.setenv("HUNCH_CACHE", str(tmp_path))
    monkeypatch.setenv("HUNCH_DEVICE", "auto")
    monkeypatch.setenv("FAKE_GPU", "idle")
    return tmp_path / "tuning/devices"


def log_of(model, *flags):
    result = hunch("run", "-m", model, *GREEDY, *(flags or FLAGS), "hi")
    assert result.returncode == 0, result.stderr
    return result.stderr


def info(model, *flags):
    return json.loads(hunch("info", model, "--json", *(flags or FLAGS)).stdout)


def test_a_right_and_faster_gpu_is_tried_once_and_used(mixture, monkeypatch):
    monkeypatch.delenv("FAKE_GPU")
    first, second = log_of(mixture, *SLOW_CPU), log_of(mixture, *SLOW_CPU)
    assert (first.count(TRYING), "Fake0 passed its trial" in first, "runs all 4 layers" in first) == (1, True, True)
    assert (TRYING in second, "runs all 4 layers" in second) == (False, True)
    assert "Fake0 passed its trial" in info(mixture, *SLOW_CPU)["trial"]


def test_a_wrong_gpu_is_not_used_and_info_remembers_why(tiny, verdicts):
    before = info(tiny)
    assert ("only if it passes a trial" in before["trial"], "Fake0" in before["placement"]) == (True, True)
    assert not verdicts.exists()

    first, second = log_of(tiny), log_of(tiny)
    assert (first.count(TRYING), first.count(WRONG), second.count(TRYING), second.count(WRONG)) == (1, 1, 0, 1)
    after = info(tiny)
    assert ("gave wrong results" in after["trial"], after["placement"]) == (True, "")
    assert "gave wrong results" in hunch("info", tiny, *FLAGS).stdout
    asked = (*FLAGS, *GREEDY, "--top-logprobs", 2, "hi")
    assert replies(tiny, *asked)[0]["top_logprobs"] == replies(tiny, "--device", "cpu", *asked)[0]["top_logprobs"]

    shutil.rmtree(verdicts)
    assert TRYING in log_of(tiny)


def test_a_wrong_gpu_gives_way_to_one_with_less_memory(mixture, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_SECOND", "4")
    first, second = log_of(mixture, *SLOW_CPU), log_of(mixture, *SLOW_CPU)
    assert (first.count("Trying Fake"), second.count("Trying Fake")) == (2, 0)
    for log in (first, second):
        assert log.count("Looking at the next GPU, since Fake0 gave wrong results") == 1
        assert ("Fake1 (a stand-in) runs all" in log, "Running on the CPU" in log) == (True, False)

    monkeypatch.setenv("FAKE_GPU_SECOND", "16")
    assert "Fake1" in info(mixture, *SLOW_CPU)["placement"]


def test_a_plan_prefers_a_gpu_that_has_passed_to_an_untried_one(mixture, monkeypatch):
    monkeypatch.delenv("FAKE_GPU")
    log_of(mixture, *SLOW_CPU)
    monkeypatch.setenv("FAKE_GPU_SECOND", "16")
    assert "Fake0" in info(mixture, *SLOW_CPU)["placement"]
    log = log_of(mixture, *SLOW_CPU)
    assert log.index("Fake1 passed its trial") < log.index("Fake1 (a stand-in) runs all")


def test_a_mixture_that_reads_experts_on_demand_says_why_it_has_no_gpu(mixture):
    log_of(mixture)
    budget = info(mixture)["memory"]["total"] * 3 // 4
    log = log_of(mixture, *FLAGS, "--memory", budget >> 20)
    assert (log.count(WRONG), "reads experts from the disk" in log) == (1, True)


def test_a_server_makes_room_on_the_gpu_before_a_trial(tiny, mixture, monkeypatch):
    monkeypatch.delenv("FAKE_GPU")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with serve(mixture, *SLOW_CPU, "--models-dir", tiny.parent) as server:
        assert server.request("/v1/completions", {"model": "tiny", "prompt": "hi", "max_tokens": 1}).status == 200
        log = server.log()
    assert log.count(TRYING) == 2
    assert log.index("runs all 4 layers") < log.index("Unloaded") < log.rindex(TRYING)


def test_a_server_opens_a_model_again_once_its_trial_has_failed(tiny, mixture, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with serve(mixture, *FLAGS, "--models-dir", tiny.parent) as server:
        assert "again, for the CPU" not in server.log()
        assert server.request("/v1/completions", {"model": "tiny", "prompt": "hi", "max_tokens": 1}).status == 200
        devices = {model["name"]: model["device"] for model in server.json("/api/ps")["models"]}
        log = server.log()
    assert devices["tiny"] == "cpu"
    assert (log.count(TRYING), log.count("Opening tiny again, for the CPU"), log.count("Loaded tiny")) == (2, 1, 1)
    assert log.rindex(TRYING) < log.index("Opening tiny again") < log.index("Loaded tiny")


def test_experts_in_ram_leave_ggml_and_give_the_same_bits_on_any_isa(mixture, monkeypatch):
    monkeypatch.delenv("FAKE_GPU")

    def logprobs(*flags):
        asked = ("--device", "Fake0", "-c", 64, "-t", 2, *GREEDY, "--top-logprobs", 2, "hi")
        return replies(mixture, *flags, *asked)[0]["top_logprobs"]

    in_ram = logprobs("--cpu-moe")
    assert in_ram == logprobs("--cpu-moe", "--isa", "scalar")
    assert in_ram != logprobs()  # ggml rounds in another way


def test_a_verdict_is_for_one_model_thread_count_and_ggml(tiny, mixture, monkeypatch):
    log_of(tiny)
    assert "wrong" in info(tiny, "-t", 1)["trial"]
    assert "wrong" not in info(tiny, "-t", 2)["trial"]
    assert "wrong" not in info(mixture)["trial"]
    monkeypatch.setenv("FAKE_GPU_VERSION", "newer")
    assert "wrong" not in info(tiny)["trial"]


def test_a_named_device_has_no_trial_and_no_verdict_binds_it(tiny, monkeypatch):
    log_of(tiny)
    monkeypatch.delenv("FAKE_GPU")
    log = log_of(tiny, *FLAGS, "--device", "Fake0")
    assert ("trial" in log, "Fake0 (a stand-in) runs all" in log) == (False, True)


def test_a_cold_start_tries_once_and_keeps_nothing(tiny, verdicts):
    log = log_of(tiny, *FLAGS, "--cold")
    assert (log.count(TRYING), log.count(WRONG), verdicts.exists()) == (1, 1, False)


def test_a_crash_keeps_the_next_start_on_the_cpu_but_not_for_good(tiny, verdicts, monkeypatch):
    monkeypatch.setenv("FAKE_GPU", "crash")
    assert hunch("run", "-m", tiny, *GREEDY, *FLAGS, "hi").returncode == -signal.SIGKILL
    assert "Running on the CPU, since Fake0 did not finish its trial" in log_of(tiny)

    (file,) = verdicts.glob("*.v1")
    os.utime(file, (time.time() - 3600,) * 2)
    monkeypatch.setenv("FAKE_GPU", "idle")
    log = log_of(tiny)
    assert (TRYING in log, "tried again after 24 h" in log) == (True, True)


def test_a_stored_verdict_is_read(tiny, verdicts):
    log_of(tiny)
    shutil.copy(ROOT / "tests/release/samples/device-verdict.v1", next(verdicts.glob("*.v1")))
    assert "Fake0 did not finish its trial" in info(tiny)["trial"]


def test_a_server_books_no_memory_on_a_gpu_that_it_turns_down(mixture):
    def running(*flags):
        with serve(mixture, *FLAGS, "--drafters", "none", "--no-models-autoload", *flags) as server:
            (model,) = server.json("/api/ps")["models"]
            return model["device"], model["size"], model["size_vram"], server.json("/props")["exact"]

    assert running() == running("--device", "cpu")


def through(stage, model):
    asked = (*FLAGS, *GREEDY, "--device", "cpu", "--top-logprobs", 2, "hi")
    (reply,) = replies(model, "--stage", stage.join, "--layers", 1, *asked)
    return reply["top_logprobs"] == replies(model, *asked)[0]["top_logprobs"]


def test_a_stage_turns_down_a_wrong_gpu(tiny):
    with Stage(tiny) as stage:
        assert WRONG in stage.log()
        assert through(stage, tiny)


def test_a_stage_without_a_model_tries_again_once_it_has_weights(mixture):
    with Stage(None) as stage:
        assert through(stage, mixture)  # an idle device is right while the weights are zeros
        log = stage.log()
    assert log.index("without their weights") < log.index("passed its trial") < log.index(WRONG)
