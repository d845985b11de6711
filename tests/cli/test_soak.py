"""bench/soak.py and bench/clients.py, for a few seconds each."""

import argparse
import dataclasses
import random
import re
import subprocess
import sys

import clients
import pytest
import soak
from conftest import HUNCH, ROOT, serve
from servers import PATIENCE


def bench(script, *args):
    command = [sys.executable, ROOT / "bench" / script, *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_a_short_soak_passes(tiny):
    sizes = ("--minutes", 0.05, "--clients", 8, "--conversations", 12, "--tokens", 24, "--long-words", 60)
    flags = ("-m", tiny, "-c", 2048, "-t", 2, "-np", 4, "--cache-ram", 1)
    report = bench("soak.py", "--hunch", HUNCH, *sizes, "--health-seconds", PATIENCE, "--", *flags)
    assert all(words in report for words in ("replies checked", "requests abandoned", "malformed requests", "Passed"))


@pytest.mark.parametrize("route", soak.TEXT)
def test_the_soak_notices_a_wrong_reply(tiny, route):
    options = argparse.Namespace(tokens=24, long_words=20)
    with serve(tiny, "-c", 2048) as server:
        turn = soak.answer_alone(server.url, route, random.Random(0), options)[0]
        assert turn.expected.text and turn.expected.tokens > 0
        assert soak.ask(server.url, route, soak.streamed(route, turn.body)) == turn.expected
        turn.expected = dataclasses.replace(turn.expected, text=turn.expected.text + ".")
        load = soak.Load(server.url, [[turn]], options)
        load.converse(random.Random(0))
    assert [fault.startswith("a wrong reply") for fault in load.faults] == [True]


def test_the_soak_tells_a_leak_from_caches_that_fill():
    assert soak.memory_growth([min(100 + 10 * second, 300) for second in range(100)]) == 0
    assert soak.memory_growth([300 + second for second in range(100)]) > 0.1


def test_a_loop_is_told_from_similar_rows():
    assert clients.loops("Here it is. " + "The lock fills and the boat goes up. " * 20)
    assert not clients.loops("".join(f"| item {row} | in stock | {row * 7} euros |\n" for row in range(50)))


def test_the_clients_script_compares_a_command_with_a_url(tiny):
    no_end = "256-inf"  # or a reply of one token could be a whole one
    with serve(tiny, "-c", 1024, "-l", no_end) as server:
        servers = ("--server", f"a='{HUNCH}' serve -m '{tiny}' -c 1024 -l {no_end}", "--server", f"b={server.url}")
        others = ("--server", f"c={server.url}", "--fields", 'c={"max_tokens": 1}')
        report = bench("clients.py", *servers, *others, "--clients", 3, "--rounds", 2, "--tokens", 8, "--requests", 3)
    rows = {cells[2]: cells for cells in (re.split(r" ?\| ?", line) for line in report.splitlines()[2:])}
    assert (rows["b"][6], rows["c"][6]) == ("6 of 6", "0 of 6")
