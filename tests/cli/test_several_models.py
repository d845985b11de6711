"""One server, several models, and a team's keys."""

import http.client
import random
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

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


def refusal(server, model, headers=None):
    response = server.request("/v1/completions", {"model": model, "prompt": "a", "max_tokens": 1}, headers)
    return response.status, response.json()["error"]["message"]


def listed(server, headers=None):
    return [model["id"] for model in server.json("/v1/models", headers=headers)["data"]]


def loaded(server):
    return [model["id"] for model in server.json("/v1/models")["data"] if model["status"]["value"] == "loaded"]


def test_a_request_picks_its_model_and_a_placeholder_gets_the_default(shelf, home, tiny):
    with several(shelf, home) as server:
        assert [model.id for model in server.openai().models.list()] == NAMES
        answers = [complete(server, name) for name in NAMES]
        assert [name for name, _ in answers] == NAMES and len({text for _, text in answers}) == 3
        assert loaded(server) == ["second", "third"]
        assert server.request("/health").status == server.request("/metrics").status == 200
        assert server.json("/v1/models/third")["meta"]["n_ctx"] == 256
        assert server.json("/props?model=second")["model_alias"] == "second"
        assert loaded(server) == ["second", "third"]

        for name in ("gpt-4", "", None, "local", "any", "claude-sonnet-4-5", "FIRST", str(shelf / "first.gguf")):
            assert complete(server, name) == answers[0]
        for name in (str(tiny), "../second", "hf://owner/repo", "owner/repo:Q8_0"):
            assert refusal(server, name)[0] == 404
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
            sizes.append(server.mebibytes())
        assert server.log().count("Unloaded") > 12
        assert max(sizes) < 220 and sizes[-1] < sizes[0] + 15, sizes
        assert server.stop() == 0


def test_idle_models_are_unloaded_and_one_that_fails_costs_only_its_requests(shelf, home, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/gone.gguf").symlink_to(shelf / "third.gguf")
    with several(shelf, home, "--models-dir", tmp_path / "more", "--sleep-idle-seconds", 1) as server:
        first = complete(server, "second")
        (tmp_path / "more/gone.gguf").unlink()
        assert refusal(server, "gone") == (400, "the model gone does not load: it is no longer on the disk")
        wait_until(lambda: not loaded(server))
        assert server.request("/health").status == server.request("/slots").status == 200
        assert server.json("/props")["is_sleeping"] and not loaded(server)
        assert complete(server, "second") == first


@pytest.fixture
def library(home, tiny):
    """The environment of a user who has a private model."""
    snapshot = home[0] / ".cache/huggingface/hub/models--Acme--Private-Tune/snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    shutil.copy(tiny, snapshot / "tune-Q8_0.gguf")
    return home[1]


PRIVATE = "Acme/Private-Tune:Q8_0"
KEY = {"x-api-key": "secret"}


@pytest.mark.parametrize(
    "flags", ["--api-key secret", "--allowed-host box.example", "--no-auth", "--cors-origin https://app.example"]
)
def test_a_shared_server_has_only_the_model_that_the_command_names(tiny, library, flags):
    with serve(tiny, *flags.split(), env=library) as server:
        assert listed(server, KEY) == ["tiny.gguf"]
        texts = [server.request(path, headers=KEY).text for path in ("/props", "/metrics", f"/v1/models/{PRIVATE}")]
        assert not re.search(f"Private|{tiny.parent}", "".join(texts))
        assert (
            server.json("/completion", {"model": PRIVATE, "prompt": "a", "n_predict": 1}, KEY)["model"] == "tiny.gguf"
        )


def test_a_shared_server_has_more_models_only_as_far_as_the_command_asks(tiny, library, tmp_path):
    (tmp_path / "more").mkdir()
    shutil.copy(tiny, tmp_path / "more/public.gguf")
    with serve(tiny, "--api-key", "secret", "--models-dir", tmp_path / "more", env=library) as server:
        assert listed(server, KEY) == ["tiny.gguf", "public"]
        assert refusal(server, PRIVATE, KEY)[0] == 404
        assert "Private-Tune" not in refusal(server, "Acme/Private-Tun", KEY)[1]
    with serve(tiny, "--api-key", "secret", "--models-autoload", env=library) as server:
        assert listed(server, KEY) == ["tiny.gguf", PRIVATE]


def test_a_short_name_finds_its_model_and_a_typo_gets_the_nearest_name(tiny, library):
    with serve(tiny, "-a", "main,other-name", env=library) as server:
        for name in ("Private-Tune", PRIVATE.lower(), "Acme/Private-Tune"):
            assert complete(server, name)[0] == server.json(f"/v1/models/{name}")["id"] == PRIVATE
        assert [complete(server, name)[0] for name in ("MAIN", "other-name", "tiny.gguf")] == ["main"] * 3
        status, message = refusal(server, "Privat-Tune")
        assert (status, f"the nearest name is '{PRIVATE}'" in message) == (404, True)
        assert server.request("/v1/models/Privat-Tune").status == server.request("/props?model=absent").status == 404


def test_a_model_that_cannot_load_is_not_listed_and_shows_no_path(tiny, shelf, home, tmp_path):
    folder = tmp_path / "my secret folder"
    folder.mkdir()
    whole = tiny.read_bytes()
    (folder / "cut.gguf").write_bytes(whole[:-1000])
    (folder / "text.gguf").write_text("nothing")
    (folder / "words.gguf").write_bytes(whole.replace(b"tokenizer.ggml.model", b"tokenizer.ggml.other"))
    (folder / "large.gguf").symlink_to(shelf / "second.gguf")
    with serve(tiny, "--models-dir", folder, "--memory", 60, "-c", 256, "--drafters", "none", env=home[1]) as server:
        assert listed(server) == ["tiny.gguf"]
        for name in ("cut", "text", "words", "large"):
            status, message = refusal(server, name)
            assert (status, message.startswith(f"the model {name} does not load: ")) == (400, True), message
            assert "secret" not in message and "/" not in message
        (folder / "cut.gguf").write_bytes(whole)
        wait_until(lambda: listed(server) == ["tiny.gguf", "cut"])
        assert complete(server, "cut")[0] == "cut"


@pytest.mark.parametrize("name", ["served.gguf", "other"])
def test_a_model_whose_file_was_overwritten_is_opened_anew(tiny, shelf, home, tmp_path, name):
    for file in ("served.gguf", "other.gguf"):
        shutil.copy(tiny, tmp_path / file)
    flags = ("--models-dir", tmp_path, "--models-dir", shelf, "--models-max", 1, "-c", 256, "--cold")
    with serve(tmp_path / "served.gguf", *flags, env=home[1]) as server:
        old, new = complete(server, name)[1], complete(server, "second")[1]
        shutil.copy(shelf / "second.gguf", tmp_path / f"{name.removesuffix('.gguf')}.gguf")
        assert complete(server, name)[1] == new != old


def test_after_an_idle_unload_an_overwritten_file_gives_its_new_model_or_an_error(shelf, home, tmp_path):
    served = tmp_path / "served.gguf"
    shutil.copy(shelf / "first.gguf", served)
    with serve(served, "--models-dir", shelf, "--sleep-idle-seconds", 1, "-c", 256, "--cold", env=home[1]) as server:
        old, new = complete(server, "local")[1], complete(server, "second")[1]
        served.write_text("nothing")
        wait_until(lambda: not loaded(server))
        status, message = refusal(server, "local")
        assert (status, message) == (503, "the model served.gguf does not load: served.gguf is not a GGUF file")
        shutil.copy(shelf / "second.gguf", served)
        assert complete(server, "local")[1] == new != old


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
        reread("Bob B: # revoked\n", "read again")
        assert [status(key) for key in ("key-of-b", "# revoked", "fixed")] == [401, 401, 200]
        assert "key=Bob%20B " in server.log()
        assert not re.search("private|key-of|bare-key|fixed", server.log())


def test_each_choice_counts_against_its_keys_limit(tiny, home, tmp_path):
    shutil.copy(tiny, tmp_path / "other.gguf")
    busy, quiet = {"x-api-key": "busy"}, {"x-api-key": "quiet"}
    many = {"prompt": ["a", "b"], "n": 128, "max_tokens": 1, "model": "other"}
    endless = many | {"model": "local", "max_tokens": 10**6, "ignore_eos": True, "stream": True}
    flags = ("--models-dir", tmp_path, "--api-key", "busy,quiet", "-c", 1 << 20, "-t", 1, "--cold")
    with serve(tiny, *flags, env=home[1]) as server:
        for _ in range(2):  # the places are free as soon as the reply has come
            assert len(server.json("/v1/completions", many, busy)["choices"]) == 256
        with server.open("/v1/completions", endless, busy):
            refused = server.request("/v1/completions", many, busy)
            assert (refused.status, "256 more would pass its limit of 448" in refused.text) == (503, True)
            server.json("/v1/completions", many | {"n": 2}, busy)
            server.json("/v1/completions", many, quiet)
