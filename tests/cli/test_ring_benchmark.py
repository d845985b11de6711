"""bench/ring.py, and the links of its network namespaces."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, write_lines
from namespaces import Links, Network
from servers import wait_until

pytestmark = pytest.mark.skipif(not Network.is_possible(Links(0, 0)), reason="network namespaces cannot be made here")

# The last datagram is repeated until one arrives.
RECEIVER = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    udp.bind(("10.77.0.2", 7070))
    print(flush=True)
    print(sum(1 for _ in iter(lambda: udp.recv(9), b"end")))
"""
SENDER = """
import socket, time
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    for text in 200 * [b"x"] + 30 * [b"end"]:
        udp.sendto(text, ("10.77.0.2", 7070))
        time.sleep(0.001)
"""


def test_a_link_loses_its_share_of_packets():
    with Network(2, Links(delay=1, loss=0.25)) as network:
        command = [*network.inside[1], "timeout", "60", sys.executable, "-c", RECEIVER]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as receiver:
            receiver.stdout.readline()
            subprocess.run([*network.inside[0], sys.executable, "-c", SENDER], check=True)
            assert 125 < int(receiver.stdout.readline()) < 175


@pytest.fixture
def ring(tiny, tmp_path):
    """The tiny model has two layers."""
    prompts = write_lines(tmp_path / "prompts.jsonl", [{"prompt": "one two one two"}])
    return [sys.executable, ROOT / "bench/ring.py", tiny, "--machines", "2", "-n", "12", "-f", prompts]


def test_every_mode_gives_the_same_ids_between_namespaces(ring):
    result = subprocess.run([*ring, "--delay", "3", "--loss", "1", "--json"], capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["same_ids"] and report["machines"] == 2 and report["delay_ms"] >= 3
    assert list(report["modes"]) == ["plain", "serial", "pipelined"]
    assert report["modes"]["plain"]["predicted_ms"] >= 6 * report["modes"]["plain"]["predicted_n"]


def status_of(process):
    """Nothing once it has ended."""
    try:
        status = (process / "status").read_text()
    except OSError:
        return ""
    return "" if "zombie" in status else status


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_benchmark(ring, ending, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([*ring, "--delay", "20"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as benchmark:
        assert any(line.startswith(b"Running with") for line in benchmark.stderr)
        children = [each for each in Path("/proc").glob("[0-9]*") if f"PPid:\t{benchmark.pid}\n" in status_of(each)]
        benchmark.send_signal(ending)
        wait_until(lambda: not any(map(status_of, children)))
    assert len(children) == 6, "three namespaces, the relay and two machines"
