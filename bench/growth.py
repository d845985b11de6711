"""Measures time and peak memory at a usual size and at ten times that: growth.py MODEL.gguf

Use a very small model, such as build/tests/write_random_model's, so that all but the model's own work shows.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from server_process import Json, call, running

HUNCH = str(Path(__file__).parent.parent / "build/hunch")
# A child starts with its parent's peak, so a small one stands between.
GO_BETWEEN = """import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def words(count: int, seed: int = 0) -> str:
    draw = random.Random(seed)
    return " ".join("".join(draw.choices("etaoinshr", k=4)) for _ in range(count))


def conversation(length: int) -> list[Json]:
    return [{"role": ("user", "assistant")[turn % 2], "content": words(20, turn)} for turn in range(length + 1)]


def cost_of_command(*arguments: object) -> Cost:
    command = [sys.executable, "-S", "-c", GO_BETWEEN, HUNCH, *map(str, arguments)]
    seconds, kilobytes = subprocess.check_output(command).split()
    return Cost(float(seconds), int(kilobytes) / 1000)


def cost_of_requests(model: str, path: str, bodies: list[Json], warms: bool = False) -> Cost:
    with running([HUNCH, "serve", "-m", model, "--cold"]) as server, ThreadPoolExecutor(len(bodies)) as clients:
        data = [json.dumps(body).encode() for body in bodies]
        if warms:
            call(server.url, path, data[0])
        start = time.monotonic()
        for status, text in clients.map(lambda body: call(server.url, path, body), data):
            if status != 200:
                sys.exit(text.decode())
        seconds = time.monotonic() - start
        status_text = Path(f"/proc/{server.process.pid}/status").read_text()
        return Cost(seconds, int(re.findall(r"VmHWM:\s*(\d+)", status_text)[0]) / 1000)


def jobs(model: str) -> dict[str, tuple[int, Callable[[int], Cost]]]:
    def teach(lines: list[Json], *flags: object, resumes: bool = False) -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "prompts.jsonl")).write_text("".join(json.dumps(line) + "\n" for line in lines))
            arguments = ("teach", "-m", model, "-f", file, "-n", 8, "-o", Path(folder, "corpus"), *flags)
            cost = cost_of_command(*arguments)
            return cost_of_command(*arguments) if resumes else cost

    def prompts(count: int) -> list[Json]:
        return [{"prompt": words(4, seed)} for seed in range(count)]

    def completions(count: int, tokens: int, reply: int) -> list[Json]:
        return [{"prompt": words(tokens // 5, n), "n_predict": reply, "ignore_eos": True} for n in range(count)]

    def served(path: str, bodies: list[Json], warms: bool = False) -> Cost:
        return cost_of_requests(model, path, bodies, warms)

    return {
        "Tokens of a prompt": (4000, lambda n: served("/completion", completions(1, n, 1))),
        "The same, cached": (4000, lambda n: served("/completion", completions(1, n, 1), warms=True)),
        "Messages of a request, counted": (
            2000,
            lambda n: served("/v1/messages/count_tokens", [{"messages": conversation(n)}]),
        ),
        "Messages of a `.jsonl` line, read": (2000, lambda n: teach([{"messages": conversation(n)}, *prompts(1)])),
        "Prompts of a corpus": (2000, lambda n: teach(prompts(n))),
        "The same, resumed": (2000, lambda n: teach(prompts(n), resumes=True)),
        "Clients at once": (20, lambda n: served("/completion", completions(n, 200, 200))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| What | Usual size | Seconds | At ten times | Ratio | Peak MB | At ten times |\n" + "|---" * 7 + "|")
    for name, (size, measure) in jobs(options.model).items():
        rounds = [(*measure(size), *measure(10 * size)) for _ in range(options.rounds)]
        seconds, peak, longer, larger = map(statistics.median, zip(*rounds, strict=True))
        cells = f"{size:,} | {seconds:.2g} | {longer:.2g} | {longer / seconds:.1f}x | {peak:.0f} | {larger:.0f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
