"""Drafters beside a model, and refusals before a download, as the program and Python show them."""

import json
import logging
import os
import shutil
import subprocess

import pytest
from conftest import HUNCH, hunch, replies, serve
from mock_hub import running_hub
from servers import wait_until
from stages import Stage

import hunch as library

PINS = ("--draft-passes", 1, "--tree-size", 4, "-t", 1)  # so that no clock decides whether the drafter is asked
BODY = {"prompt": "hello", "n_predict": 40, "temperature": 1, "seed": 1, "ignore_eos": True, "return_tokens": True}


def write_drafter(path):
    subprocess.run([HUNCH.parent / "tests/write_random_model", path], check=True)
    return path


@pytest.fixture
def hub(home, tiny, tmp_path):
    with running_hub(home[1]) as server:
        drafter = write_drafter(tmp_path / "dflash-m-Q8_0.gguf")
        server.files = {"m-Q8_0.gguf": tiny.read_bytes(), drafter.name: drafter.read_bytes()}
        yield server


@pytest.fixture
def shelf(tiny, tmp_path):
    """A model with two drafters of random weights beside it."""
    model = shutil.copy(tiny, tmp_path / "m.gguf")
    return model, write_drafter(tmp_path / "dspark-m.gguf"), write_drafter(tmp_path / "dflash-m.gguf")


def test_pull_fetches_the_drafter_and_info_shows_it(hub):
    name = "owner/repo:dflash-m-Q8_0.gguf"
    text = hunch("info", "owner/repo", env=hub.env).stdout
    assert f"{name}: it is in the model's repository\n  It is fetched in the background at first use" in text
    hub.gate.set()
    pulled = hunch("pull", "owner/repo", env=hub.env).stderr
    assert f"Fetching the drafter {name}" in pulled and f"Drafting with {name}" in pulled
    drafter = json.loads(hunch("info", "owner/repo", "--json", env=hub.env).stdout)["drafter"]
    assert (drafter["kind"], drafter["name"], drafter["download_bytes"]) == ("block", name, 0)
    [reply] = replies("owner/repo", "hi", "-n", 8, *PINS, env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert "block" in reply["timings"]["drafters"]


@pytest.mark.parametrize("has_stage", [False, True])
def test_a_running_server_takes_up_a_drafter_that_reads_taps(hub, tiny, has_stage):
    with Stage(tiny) as stage:
        stages = ("--stage", stage.join) if has_stage else ()
        with serve("owner/repo", *PINS, *stages, env=hub.env) as server:
            first = server.json("/completion", BODY)
            assert "missing_drafter" in first["timings"]
            hub.gate.set()
            wait_until(lambda: "Drafting with owner/repo:dflash" in server.log())
            later = server.json("/completion", BODY)
    assert later["timings"]["drafters"]["block"]["draft_n"] > 0
    assert later["tokens"] == first["tokens"]


def three_answers(server, model):
    """Each with a seed of its own, so that the lookup drafters do not know it. They must be the plain replies."""
    bodies = [BODY | {"n_predict": 120, "seed": seed} for seed in range(3)]
    answers = [server.json("/completion", body) for body in bodies]
    with serve(model, "-t", 1, "--drafters", "none") as plain:
        assert [each["tokens"] for each in answers] == [plain.json("/completion", body)["tokens"] for body in bodies]
    return answers


def test_over_stages_a_poor_drafter_gives_way_and_the_reply_stays(shelf):
    model, _, second = shelf
    with Stage(model) as stage, serve(model, *PINS, "--cold", "--stage", stage.join) as server:
        three_answers(server, model)
        assert f"so it gives way to {second}" in server.log()
        wait_until(lambda: f"Drafting with {second}" in server.log())
        three_answers(server, model)


@pytest.mark.parametrize("has_stage", [False, True])
def test_a_draft_model_takes_over_from_a_poor_drafter(shelf, has_stage):
    model, _, second = shelf
    shutil.copy(model, second)  # a file counts as what it holds, and a model guesses itself well
    with Stage(model) as stage, serve(model, *PINS, "--cold", *(("--stage", stage.join) * has_stage)) as server:
        drafters = three_answers(server, model)[2]["timings"]["drafters"]
        assert "block" in drafters  # which it began with
        wait_until(lambda: f"Drafting with {second}" in server.log())
        assert server.json("/completion", BODY | {"seed": 9})["timings"]["drafters"]["model"]["draft_n_accepted"] > 0


def test_runs_add_up_to_a_verdict_that_cold_ignores(shelf, tmp_path):
    model, first, second = shelf
    env = os.environ | {"HUNCH_CACHE": str(tmp_path / "cache")}

    def notices(*flags):
        return hunch("run", "-m", model, "hi", "-n", 40, "--temp", 1, "--seed", 1, *PINS, *flags, env=env).stderr

    said = [notices() for _ in range(4)]  # each reply has 13 tokens
    assert [f"Too few drafts of {first} are accepted" in each for each in said] == [False, False, True, False]
    assert said[3].startswith(f"Drafting with {second}")
    assert notices("--cold").startswith(f"Drafting with {first}")
    assert f"Passed over {first}: too few" in hunch("info", model, env=env).stdout


def test_python_does_the_same(shelf, caplog):
    model, first, second = shelf
    with caplog.at_level(logging.INFO, "hunch"):
        engine = library.Engine(model, threads=1, draft_passes=1, tree_size=4)
        wait_until(lambda: engine.generate("hi", max_tokens=40, temperature=1) and len(caplog.messages) >= 3)
    assert caplog.messages[:3] == [
        f"Drafting with {first}",
        f"Too few drafts of {first} are accepted, so it gives way to {second}",
        f"Drafting with {second}",
    ]


def test_an_unsupported_model_is_refused_and_leaves_no_row(hub):
    hub.files = {"m-Q8_0.gguf": hub.files["m-Q8_0.gguf"].replace(b"\5\0\0\0\0\0\0\0llama", b"\5\0\0\0\0\0\0\0rwkv7")}
    result = hunch("pull", "owner/repo", env=hub.env)
    assert (result.returncode, "was not downloaded: the architecture 'rwkv7'" in result.stderr) == (5, True)
    assert json.loads(hunch("list", "--json", env=hub.env).stdout)["models"] == []
