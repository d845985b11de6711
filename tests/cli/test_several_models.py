"""One server, several models, and a team's keys."""

import http.client
import random
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT, serve
from servers import wait_until

NAMES = ["first.gguf", "second", "third"]
# Each needs about 90 MiB.
ROOM_FOR_TWO = ("--memory", 220, "-c", 256, "--cold")


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """Three models of one size that answer differently, and a file that is none."""
    folder = tmp_path_factory.mktemp("shelf")
    for seed, name in enumerate(["first", "second", "third"]):
        script = [sys.executable, ROOT / "bench/random_model.py", "small-mixture", folder / f"{name}.gguf"]
        subprocess.run([*script, "--seed", str(seed)], check=True)
    (folder / "broken.gguf").write_text("nothing")
    return folder


def several(shelf, home, *flags):
    return serve(shelf / "first.gguf", "--models-dir", shelf, *ROOM_FOR_TWO, *flags, env=home[1])


def complete(server, model, prompt="hello", tokens=6):
    body = {"model": model, "prompt": prompt, "max_tokens": tokens, "temperature": 1, "seed": 1}
    reply = server.json("/v1/completions", body)
    return reply["model"], reply["choices"][0]["text"]


def loaded(server):
    return [model["id"] for model in server.json("/v1/models")["data"] if model["status"]["value"] == "loaded"]


def resident_mebibytes(server):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) >> 10


def test_a_request_picks_its_model_and_anything_else_gets_the_default(shelf, home, tiny):
    with several(shelf, home) as server:
        assert [model.id for model in server.openai().models.list()] == NAMES
        answers = [complete(server, name) for name in NAMES]
        assert [name for name, _ in answers] == NAMES and len({text for _, text in answers}) == 3
        assert loaded(server) == ["second", "third"]
        assert server.request("/health").status == server.request("/metrics").status == 200
        assert server.json("/v1/models/third")["meta"]["n_ctx"] == 256
        assert server.json("/props?model=second")["model_alias"] == "second"
        assert loaded(server) == ["second", "third"]

        for name in ("gpt-4", "", None, "broken", str(tiny), "../second", "hf://owner/repo", "owner/repo:Q8_0"):
            assert complete(server, name) == answers[0]
        assert "llamacpp:tokens_predicted_total 66\n" in server.request("/metrics").text
    with several(shelf, home, "--no-models-autoload") as server:
        assert (complete(server, "second"), loaded(server)) == (answers[0], ["first.gguf"])


def test_switching_under_a_cap_loses_no_request_and_leaks_no_memory(shelf, home):
    draw = random.Random(1)
    with several(shelf, home) as server, ThreadPoolExecutor(6) as clients:
        asked = [(name, prompt, 12) for name in NAMES for prompt in ("one", "two")]
        expected = {request: complete(server, *request) for request in asked}
        sizes = []
        for _ in range(4):
            requests = draw.choices(asked, k=30)
            assert list(clients.map(lambda each: complete(server, *each), requests)) == [expected[r] for r in requests]
            assert len(loaded(server)) == 2
            sizes.append(resident_mebibytes(server))
        assert server.log().count("Unloaded") > 12
        assert max(sizes) < 220 and sizes[-1] < sizes[0] + 15, sizes
        assert server.stop() == 0


def test_idle_models_are_unloaded_and_one_that_fails_costs_only_its_requests(shelf, home, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/gone.gguf").symlink_to(shelf / "third.gguf")
    with several(shelf, home, "--models-dir", tmp_path / "more", "--sleep-idle-seconds", 1) as server:
        first = complete(server, "second")
        (tmp_path / "more/gone.gguf").unlink()
        response = server.request("/v1/completions", {"model": "gone", "prompt": "a", "max_tokens": 1})
        assert "the model gone does not load" in response.text or response.json()["model"] == "first.gguf"
        wait_until(lambda: not loaded(server))
        assert server.request("/health").status == server.request("/slots").status == 200
        assert server.json("/props")["is_sleeping"] and not loaded(server)
        assert complete(server, "second") == first


def test_a_model_that_must_make_room_serves_a_quiet_key_and_stays_if_nobody_waits(shelf, home):
    endless = {"prompt": "a", "n_predict": 10**6, "ignore_eos": True, "stream": True}
    busy, quiet = {"x-api-key": "busy"}, {"x-api-key": "quiet"}
    with several(shelf, home, "--models-max", 1, "--api-key", "busy,quiet", "-c", 100000) as server:
        with server.open("/completion", endless, busy):
            connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
            connection.request("POST", "/completion", '{"model": "second", "prompt": "a"}', busy)
            for _ in range(5):
                assert server.json("/completion", {"prompt": "b", "n_predict": 2}, quiet)["model"] == "first.gguf"
            connection.close()
            assert server.json("/completion", {"prompt": "b", "n_predict": 2}, busy)["model"] == "first.gguf"
        assert "Unloaded" not in server.log()


def test_named_keys_are_logged_without_text_and_read_again_at_sighup(tiny, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("# the team\nalice: key-of-a\nbare-key\n")

    def status(key):
        return server.request("/completion", {"prompt": "private words", "n_predict": 3}, {"x-api-key": key}).status

    def reread(text, line):
        keys.write_text(text)
        before = server.log().count(line)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: server.log().count(line) > before)

    with serve(tiny, "--api-key-file", keys, "--api-key", "fixed") as server:
        assert [status(key) for key in ("key-of-a", "bare-key", "alice", "key-of-b")] == [200, 200, 401, 401]
        line = r"POST /completion 200 \d+ ms key=alice model=tiny.gguf prompt=13 cached=0 reply=\d .* reply_ms=\d+\n"
        assert re.search(line, server.log())

        reread("Bob B: key-of-b\r\n", "read again")
        assert [status(key) for key in ("key-of-a", "key-of-b", "fixed")] == [401, 200, 200]
        for broken in ("", "dave:\n", "carol: c\ndave:\n", "erin: a\x01b\n"):
            reread(broken, "Keeping the earlier API keys")
            assert [status(key) for key in ("key-of-b", "c", "dave:")] == [200, 401, 401]
        assert "key=Bob%20B " in server.log()
        assert not re.search("private|key-of|bare-key|fixed", server.log())
