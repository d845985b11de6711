import json
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest
from conftest import HUNCH, NETWORK, hunch, replies, write_lines


class MockPeer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(*(self.server.health if self.path == "/health" else (404, {})))

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = self.server.answer(len(self.server.requests)) if self.path == "/completion" else (404, {})
        if answer:
            self.send(*answer)

    def send(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def timed_answer(number):
    return 200, {"timings": {"predicted_n": 10, "predicted_ms": 100 * number, "draft_n": 8, "draft_n_accepted": 5}}


@pytest.fixture
def peer():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockPeer) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.health, server.answer = [], (200, {"status": "ok"}), timed_answer
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def bench(model, *flags):
    """Replies of 12 tokens are too short to loop."""
    return hunch("bench", "decode", "-m", model, "-t", 1, "-n", 12, *flags)


def report(model, *flags):
    result = bench(model, "--json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_built_in_set(tiny):
    result = bench(tiny)
    assert (result.returncode, result.stderr.count("\n")) == (0, 8), result.stderr
    for expected in ("| prose ", "| code ", "| **overall** ", "Over plain", "equal plain ids: 8 of 8"):
        assert expected in result.stdout


def test_rates_are_all_tokens_over_all_time(tiny, peer, tmp_path):
    lines = [{"prompt": "a", "category": "x"}, {"prompt": "b"}, {"prompt": "c", "category": "x"}]
    figures = report(tiny, "-f", write_lines(tmp_path / "p.jsonl", lines), "--peer", f"n_max=3={peer.url}/")
    assert {name: group["prompts"] for name, group in figures["categories"].items()} == {"x": 2, "other": 1}
    assert figures["categories"]["other"]["engines"]["n_max=3"]["predicted_ms"] == 200
    ours, plain, theirs = figures["overall"]["engines"].values()
    assert (theirs["predicted_per_second"], theirs["tokens_per_pass"]) == pytest.approx((50, 2))
    assert theirs["hunch_speedup"] == pytest.approx(ours["predicted_per_second"] / 50)
    assert ours["predicted_n"] == sum(each["engines"]["hunch"]["predicted_n"] for each in figures["prompts"])
    assert (plain["predicted_n"], plain["tokens_per_pass"], plain["draft_n"]) == (ours["predicted_n"], 1, 0)


def test_peers_get_the_first_turn_and_the_settings(tiny, peer, tmp_path):
    prompts = write_lines(tmp_path / "p.jsonl", [{"turns": ["one", "two"]}])
    figures = report(tiny, "-f", prompts, "--temp", 0.5, "--seed", 7, "--peer", f"a={peer.url}", f"--peer=b={peer.url}")
    assert figures["ids_equal"]
    first, second = peer.requests
    assert first == second
    assert first["prompt"] == replies(tiny, "one", "-n", 0)[0]["prompt_ids"]
    assert [first[key] for key in ("n_predict", "temperature", "seed", "top_k")] == [12, 0.5, 7, 40]


def test_looping_replies_are_left_out_for_every_engine(tiny, peer, tmp_path):
    model = tiny.read_bytes()
    past_header = model.rindex(b".weight") + 64
    stuck = tmp_path / "stuck.gguf"  # with weights of zero, it repeats one token
    stuck.write_bytes(model[:past_header].ljust(len(model), b"\0"))
    figures = report(stuck, "-n", 20, "--peer", f"mock={peer.url}", "-o", tmp_path / "out")
    assert (figures["looping_prompts"], figures["overall"]["prompts"], peer.requests) == (8, 0, [])
    assert [total["predicted_n"] for total in figures["overall"]["engines"].values()] == [0, 0, 0]
    assert "Looping replies left out: 8." in (tmp_path / "out.md").read_text()
    assert "nan" not in (tmp_path / "out.svg").read_text()


def test_files_are_written_with_names_escaped(tiny, peer, tmp_path):
    name = "<b>&|\x1b"
    prompts = write_lines(tmp_path / "p.jsonl", [{"prompt": "a", "category": name + "\n"}])
    result = bench(tiny, "-f", prompts, "--peer", f"{name}={peer.url}", "-o", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    assert result.stdout.count("\\<b\\>\\&\\|\ufffd") == 4  # the peer in two headings, and the category in two tables
    assert (tmp_path / "out.md").read_text() == result.stdout
    assert name in json.loads((tmp_path / "out.json").read_text())["prompts"][0]["engines"]
    assert {"hunch", "<b>&|\ufffd", "100.0 tok/s"} <= set(ElementTree.parse(tmp_path / "out.svg").getroot().itertext())


def test_ctrl_c_reports_the_finished_prompts(tiny, peer):
    waiting, released = threading.Event(), threading.Event()

    def stall_on_the_third(number):
        if number < 3:
            return timed_answer(number)
        waiting.set()
        released.wait()

    peer.answer = stall_on_the_third
    command = [HUNCH, "bench", "decode", "-m", tiny, "-n", "12", "--json", "--peer", f"mock={peer.url}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert waiting.wait(300)
            process.send_signal(signal.SIGINT)
            figures = json.loads(process.communicate(timeout=300)[0])
        finally:
            released.set()
    assert (process.returncode, figures["interrupted"], len(figures["prompts"])) == (130, True, 2)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((500, {"error": {"message": "out of slots"}}), "status 500: out of slots"),
        ((200, b"<html>"), "the answer is not JSON"),
        ((200, {"content": "hi"}), "no valid timings.predicted_n"),
        ((200, {"timings": {"predicted_n": 3, "predicted_ms": -1}}), "no valid timings.predicted_ms"),
        ((200, b" " * (17 << 20)), "larger than 16 MiB"),
    ],
    ids=range(5),
)
def test_bad_answers(tiny, peer, tmp_path, answer, cause):
    peer.answer = lambda number: answer
    result = bench(tiny, "--peer", f"mock={peer.url}", "-o", tmp_path / "out")
    assert (result.returncode, result.stderr.count("\n")) == (NETWORK, 1), result.stderr
    assert "peer 'mock'" in result.stderr and cause in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_peers_are_checked_before_the_model_is_opened(peer):
    peer.health = (503, {"error": {"message": "Loading model"}})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url, cause in [(peer.url, "Loading model"), (f"http://127.0.0.1:{deaf.getsockname()[1]}", "no answer")]:
            result = bench("./missing.gguf", "--peer", f"mock={url}")
            assert result.returncode == NETWORK and cause in result.stderr


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--peer", "{url}"], 2, "NAME=URL"),
        (["--peer", "a=no-scheme"], 2, "NAME=URL"),
        (["--peer", "plain={url}"], 2, "'plain' is taken"),
        (["--peer", "a={url}", "--peer", "a={url}"], 2, "'a' is taken"),
        (["-n", "1"], 2, "at least 2"),
        (["--temp", "-1"], 2, "temperature"),
        (["-f", "missing.jsonl"], 3, "missing.jsonl"),
        (["-o", "missing/out"], 3, "missing/out.md"),
    ],
)
def test_bad_flags(tiny, peer, flags, code, cause):
    result = bench(tiny, *(flag.format(url=peer.url) for flag in flags))
    assert (result.returncode, result.stderr.count("\n")) == (code, 1), result.stderr
    assert cause in result.stderr
