"""`hunch serve` from its start to its stop, with the real engine."""

import http.client
import json
import os
import re
import resource
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
from conftest import HUNCH, hunch, serve
from servers import ADDRESS, PATIENCE, Server, wait_until

ENDLESS = {"prompt": "a", "ignore_eos": True, "seed": 1, "stream": True}
ROOMY = ("-c", 1 << 20)


def key(value):
    return {"Authorization": f"Bearer {value}"}


def read_to_first_token(stream):
    assert stream.status == 200
    while not stream.readline().startswith(b"data: "):
        assert not stream.isclosed()


def start_to_stop(server, signal_number=signal.SIGTERM):
    server.process.send_signal(signal_number)
    wait_until(lambda: server.request("/health").status == 503)


def test_the_start_says_where_and_with_what(tiny):
    with serve(tiny, "-c", 100, "--memory", 300) as server:
        assert server.log().startswith(f"Listening on {server.url}\n")
        assert "Serving tiny.gguf: a context of 100 tokens, 64 requests at once, a memory budget of 300 MiB" in (
            server.log()
        )
        assert server.json("/v1/models")["data"][0]["id"] == "tiny.gguf"
        assert server.stop() == 0


def test_the_default_budget_leaves_headroom_below_a_limit(tiny):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2048 << 20, 2048 << 20))

    with serve(tiny, "-t", 1, preexec_fn=limit) as server:
        assert 512 < int(re.search(r"a memory budget of (\d+) MiB", server.log())[1]) <= 2048 - 256


def test_a_small_budget_shortens_the_context_or_stops_the_start(tiny):
    with serve(tiny, "-c", 1 << 24, "--memory", 100) as server:
        assert "(memory is too short for 16777216)" in server.log()
    result = hunch("serve", "--port", 0, "-m", tiny, "--memory", 1)
    assert (result.returncode, "memory" in result.stderr.splitlines()[-1]) == (6, True), result.stderr


def test_it_answers_503_while_it_loads_and_a_signal_then_stops_it_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        env = os.environ | hub | {"HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        command = [HUNCH, "serve", "--port", "0", "-hf", "owner/repo"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
            try:
                server = Server()
                server.url = ADDRESS.search(process.stderr.readline())[0]
                assert server.request("/health").status == 503
            finally:
                process.terminate()
            assert process.wait(PATIENCE) == 128 + signal.SIGTERM


def test_it_refuses_to_start_off_loopback_without_a_key(tiny):
    result = hunch("serve", "-m", tiny, "--host", "0.0.0.0", "--port", 0)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "--api-key" in result.stderr and "--no-auth" in result.stderr


def test_a_taken_port_is_reported(tiny):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = hunch("serve", "-m", tiny, "--port", port)
    assert (result.returncode != 0, str(port) in result.stderr) == (True, True), result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_keys_come_from_flags_and_from_files_as_people_save_them(tiny, tmp_path, encoding):
    (tmp_path / "keys").write_bytes("secret-d\r\n\r\n# the team\r\n  secret-e \r\n".encode(encoding))
    flags = ("--api-key", "secret-a, secret-b", "--api-key=secret-c", "--api-key-file", tmp_path / "keys")
    with serve(tiny, *flags) as server:
        assert [server.request("/props", headers=key(f"secret-{c}")).status for c in "abcdef"] == [200] * 5 + [401]
        assert server.request("/props", headers=key("# the team")).status == 401
        server.stop()
        assert "GET /props 401" in server.log() and "secret" not in server.log()


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf\r\n \r\n", b"# none yet\n"])
def test_a_key_file_without_a_key_is_an_error(tiny, tmp_path, content):
    (tmp_path / "keys").write_bytes(content)
    result = hunch("serve", "-m", tiny, "--port", 0, "--api-key-file", tmp_path / "keys")
    assert (result.returncode, "holds no API key" in result.stderr) == (2, True)


def test_comments_in_a_key_file_are_no_keys(tiny, tmp_path):
    lines = [
        "alice: key-a # laptop",
        "bob: # revoked",
        "  # carol: key-c",
        "// dave: key-d",
        "key-e\t#old: one",
        "Zoë M:\t'key f' ; quoted",
        '"id:key-g"',
        "a2V5LWg=",
        "ida: key#i",
    ]
    (tmp_path / "keys").write_text("\n".join(lines), encoding="utf-8")
    with serve(tiny, "--api-key-file", tmp_path / "keys") as server:
        opening = ["key-a", "key-e", "key f", "id:key-g", "a2V5LWg=", "key#i"]
        others = ["# revoked", "revoked", "key-a # laptop", "alice: key-a", lines[0], "bob:", "key-c", "key-d", "one"]
        assert [
            each for each in opening + others if server.request("/props", headers=key(each)).status == 200
        ] == opening


@pytest.mark.parametrize(
    "line",
    [
        *("[keys]", "keys:", "Team keys", "---", "api_key", "bob:", "bob: revoked", "bob: -", "bob: <secret>"),
        *("bob: #secret", "bob:secret", "bob=secret", "bob = secret", "bob,secret", "bob\tsecret", "bob: secret (old)"),
        *(
            "- secret",
            "-- bob: secret",
            "//secret",
            'bob: "secret',
            'bob: ""',
            "bob: \u201csecret\u201d",
            "bob: ${SECRET}",
        ),
    ],
)
def test_an_ambiguous_line_of_a_key_file_is_refused_by_its_number(tiny, tmp_path, line):
    (tmp_path / "keys").write_text(f"# the team\n\nalice: key-a\n{line}\n", encoding="utf-8")
    result = hunch("serve", "-m", tiny, "--port", 0, "--api-key-file", "keys", cwd=tmp_path)
    assert (result.returncode, "keys, line 4 " in result.stderr, "secret" in result.stderr) == (2, True, False)


def test_revoking_the_last_key_lets_nobody_in(tiny, tmp_path):
    (tmp_path / "keys").write_text("alice: key-a\n")
    with serve(tiny, "--api-key-file", tmp_path / "keys") as server:
        (tmp_path / "keys").write_text("# alice: key-a\n")
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "none is left" in server.log())
        assert [server.request("/props", headers=each).status for each in (key("key-a"), {})] == [401, 401]


def test_origins_and_hosts_can_be_let_in(tiny):
    with serve(tiny, "--cors-origin", "https://a.example,https://b.example", "--allowed-host", "box") as server:
        for name, allowed, other in (("Origin", "https://b.example", "https://c.example"), ("Host", "box", "crate")):
            assert [server.request("/props", headers={name: each}).status for each in (allowed, other)] == [200, 403]


def test_the_log_is_safe_for_a_terminal(tiny):
    with serve(tiny, "-a", "\x1b[2Jname") as server:
        address = urlsplit(server.url)
        with socket.create_connection((address.hostname, address.port), PATIENCE) as client:
            client.sendall("GET /\x9b2J HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            assert client.recv(100).startswith(b"HTTP/1.1 4")
        server.stop()
        assert "2Jname" in server.log() and not re.search("[\x1b\x9b]", server.log())


def test_a_log_that_nobody_reads_holds_up_nothing(tiny):
    with subprocess.Popen([HUNCH, "serve", "--port", "0", "-m", tiny], stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            server = Server()
            server.url = ADDRESS.search(process.stderr.readline().decode())[0]
            for _ in range(400):  # more than a pipe holds
                assert server.request("/" + "x" * 300).status == 404
            process.stderr.read(1 << 20)
            server.request("/last")
            assert any(b"lost lines" in line for line in process.stderr)
        finally:
            process.kill()


def test_two_keys_share_no_cache(tiny):
    def cached(value):
        body = {"prompt": "The same words from both users. " * 3, "n_predict": 2}
        return server.json("/completion", body, key(value))["timings"]["cache_n"]

    with serve(tiny, "--api-key", "ann,bob", "-c", 256) as server:
        assert [cached(value) > 0 for value in ("ann", "bob", "ann", "bob")] == [False, False, True, True]


@pytest.mark.parametrize(("mebibytes", "is_kept"), [(0, False), (64, True), (-1, True)])
def test_cache_ram_bounds_the_prefixes(tiny, mebibytes, is_kept):
    with serve(tiny, "--cache-ram", mebibytes, "-c", 256) as server:
        counts = [server.json("/completion", {"prompt": c * 100, "n_predict": 1})["timings"]["cache_n"] for c in "abba"]
    assert (counts[2] > 90, counts[3] > 90) == (True, is_kept)


@pytest.mark.parametrize("prompt", ["a", "ab" * 200_000], ids=["in the reply", "in the prompt"])
def test_a_client_that_leaves_frees_its_place(tiny, prompt):
    with serve(tiny, "-np", 1, *ROOMY) as server:
        with server.open("/completion", ENDLESS | {"prompt": prompt}) as leaving:
            assert leaving.status == 200
            wait_until(lambda: server.json("/slots")[0]["is_processing"])
            waiting = server.open("/completion", ENDLESS | {"prompt": "b", "n_predict": 3})
        with waiting:
            assert b'"tokens_predicted":3' in waiting.read()


def test_sigterm_lets_open_streams_finish_and_saves(tiny, tmp_path):
    """The second stream waits for the one slot until the first is closed, which is after the signal."""
    body = {"prompt": "abc", "n_predict": 40, "seed": 2}
    env = os.environ | {"HUNCH_CACHE": str(tmp_path)}
    with serve(tiny, "-np", 1, *ROOMY, "--drain-seconds", PATIENCE, env=env) as server:
        expected = server.json("/completion", body)["content"]
        with server.open("/completion", ENDLESS) as first:
            read_to_first_token(first)
            second = server.open("/completion", body | {"stream": True})
            start_to_stop(server)
            assert server.request("/completion", body).status == 503
        with second:
            events = [json.loads(line[6:]) for line in second if line.startswith(b"data: {")]
        assert ("".join(event["content"] for event in events), events[-1]["stop"]) == (expected, True)
        assert server.process.wait(PATIENCE) == 0
    assert any((tmp_path / "tuning").iterdir())


def test_when_the_drain_runs_out_each_request_ends_with_its_protocols_error(tiny):
    """One stream is under way, and the other requests wait for its slot."""
    chat = {"messages": [{"role": "user", "content": "a"}], "input": "a", "max_tokens": 9, "stream": True}
    with serve(tiny, *ROOMY, "-np", 1, "--drain-seconds", 0) as server, server.open("/completion", ENDLESS) as running:
        read_to_first_token(running)
        waiting = [server.open(path, chat) for path in ("/v1/chat/completions", "/v1/messages", "/v1/responses")]
        unstreamed = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=PATIENCE)
        unstreamed.request("POST", "/completion", json.dumps({"prompt": "a"}))
        wait_until(lambda: "llamacpp:requests_deferred 4\n" in server.request("/metrics").text)
        assert server.stop() == 0
        assert "The time is up" in server.log()
        last = [json.loads(stream.read().rpartition(b"data: ")[2]) for stream in (running, *waiting)]
        assert [event["type"] for event in last] == ["error", "error", "error", "response.failed"]
        assert all("shutting down" in event.get("response", event)["error"]["message"] for event in last)
        response = unstreamed.getresponse()
        assert (response.status, b"shutting down" in response.read()) == (503, True)


def test_a_second_signal_stops_at_once(tiny):
    with serve(tiny, *ROOMY, "--drain-seconds", 86400) as server, server.open("/completion", ENDLESS) as stream:
        read_to_first_token(stream)
        start_to_stop(server, signal.SIGINT)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 130
