"""A model of a known family finds its draft model, or goes on without."""

import os
import resource
import socket
import subprocess

import pytest
from conftest import HUNCH, hunch

FLAGS = ("hello", "-n", 4, "--temp", 0, "--json")


@pytest.fixture(scope="module")
def lookalike(smol, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lookalike")
    assert hunch("convert", smol, "-o", folder / "real.gguf").returncode == 0
    subprocess.run([HUNCH.parent / "tests/write_random_model", folder / "m.gguf", folder / "real.gguf"], check=True)
    return folder / "m.gguf"


def test_the_draft_model_is_found_and_named(lookalike):
    result = hunch("run", "-m", lookalike, *FLAGS)
    assert "Drafting with HuggingFaceTB/SmolLM2-135M-Instruct" in result.stderr
    assert '"model":{' in result.stdout


def test_no_draft_model_is_fetched_when_none_is_wanted(lookalike):
    result = hunch("run", "-m", lookalike, *FLAGS, "--drafters", "suffix")
    assert (result.returncode, "Drafting with" in result.stderr) == (0, False)


def test_an_unreachable_hub_is_reported_and_not_asked_again(lookalike, tmp_path):
    with socket.socket() as deaf:  # bound but not listening, so connections are refused
        deaf.bind(("127.0.0.1", 0))
        env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HUNCH_CACHE": str(tmp_path / "hunch"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        first, second = (hunch("run", "-m", lookalike, *FLAGS, env=env) for _ in range(2))
    for result in (first, second):
        assert result.returncode == 0
        assert "Going on without that draft model" in result.stderr
        assert '"suffix":{' in result.stdout and '"model":{' not in result.stdout
    assert "offline mode" not in first.stderr
    assert "offline mode" in second.stderr


def test_a_draft_model_that_does_not_fit_is_left_out(lookalike):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    result = hunch("run", "-m", lookalike, *FLAGS, "-t", 1, preexec_fn=limit)
    assert (result.returncode, "draft model: there is no memory left for it" in result.stderr) == (0, True)
