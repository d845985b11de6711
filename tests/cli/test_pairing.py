"""A model gets its draft model without waiting for it, or goes on without."""

import fcntl
import http.server
import json
import os
import resource
import socket
import subprocess
import threading

import pytest
from conftest import HUNCH, hunch, serve
from servers import wait_until

import hunch as library

FLAGS = ("hello", "-n", 4, "--temp", 0, "--json")
BODY = {"prompt": "hello", "n_predict": 8, "temperature": 0, "return_tokens": True}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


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


def with_hub(port, folder):
    return os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HUB_CACHE": str(folder / "hub"),
        "HUNCH_CACHE": str(folder / "hunch"),
        "HF_HUB_OFFLINE": "0",
        "no_proxy": "127.0.0.1",
    }


def closing_line(result):
    assert result.returncode == 0, result.stderr
    return next(line for line in result.stderr.splitlines() if line.startswith("["))


def test_a_silent_hub_holds_up_neither_the_reply_nor_the_exit(lookalike, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # It accepts, and never answers.
        result = hunch("run", "-m", lookalike, *FLAGS, env=with_hub(silent.getsockname()[1], tmp_path))
    assert f"Fetching the draft model {SMOL} in the background" in result.stderr
    assert "no draft model: its download has had no answer yet" in closing_line(result)


def test_offline_the_closing_line_says_why(lookalike, tmp_path):
    result = hunch("run", "-m", lookalike, *FLAGS, env=with_hub(1, tmp_path) | {"HF_HUB_OFFLINE": "1"})
    assert f"no draft model: {SMOL} is not downloaded, and downloads are off" in closing_line(result)
    assert "is not downloaded" in json.loads(result.stdout)["timings"]["missing_drafter"]


def test_a_server_tells_why_the_hub_refused(lookalike, tmp_path):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        with serve(lookalike, "-t", 1, env=with_hub(hub.server_port, tmp_path)) as server:
            wait_until(lambda: "the hub answers 403" in server.json("/completion", BODY)["timings"]["missing_drafter"])
        hub.shutdown()


def test_a_running_server_takes_the_draft_model_when_it_arrives(lookalike, tmp_path):
    env = os.environ | {"HUNCH_CACHE": str(tmp_path)}  # so it has to be converted
    with serve(lookalike, "-t", 1, "--draft-passes", 1, "--tree-size", 8, env=env) as server:
        first = server.json("/completion", BODY)
        wait_until(lambda: "missing_drafter" not in server.json("/completion", BODY)["timings"])
        later = server.json("/completion", BODY | {"prompt": "Once upon a"})
        assert later["timings"]["drafters"]["model"]["draft_n"] > 0
        assert server.json("/completion", BODY)["tokens"] == first["tokens"]


def test_another_process_that_converts_it_holds_up_no_reply(lookalike, tmp_path):
    env = os.environ | {"HUNCH_CACHE": str(tmp_path)}
    assert hunch("pull", SMOL, env=env).returncode == 0
    [copy], [lock] = tmp_path.rglob("*.gguf"), tmp_path.rglob("*.lock")
    copy.unlink()
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "no draft model" in closing_line(hunch("run", "-m", lookalike, *FLAGS, env=env))


def test_pull_waits_for_the_draft_model(lookalike, tmp_path):
    env = os.environ | {"HUNCH_CACHE": str(tmp_path)}
    assert hunch("pull", lookalike, env=env).returncode == 0
    assert f"Drafting with {SMOL}" in hunch("run", "-m", lookalike, *FLAGS, env=env).stderr.splitlines()[0]


def test_info_names_the_drafter_and_the_reason(lookalike, tiny):
    assert f"{SMOL}: it is a small relative" in hunch("info", lookalike).stdout
    drafter = json.loads(hunch("info", tiny, "--json").stdout)["drafter"]
    assert (drafter["kind"], drafter["name"], "would cost more than it saves" in drafter["reason"]) == (
        None,
        None,
        True,
    )


def test_python_gets_it_too(lookalike):
    assert "model" in library.Engine(lookalike, threads=1).generate("hello", max_tokens=2).timings.drafters
    assert library.Engine(lookalike, drafters=[]).generate("hello", max_tokens=2).timings.drafters == {}


def test_a_draft_model_that_does_not_fit_is_left_out(lookalike):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    result = hunch("run", "-m", lookalike, *FLAGS, "-t", 1, preexec_fn=limit)
    assert (result.returncode, "draft model: there is no memory left for it" in result.stderr) == (0, True)
