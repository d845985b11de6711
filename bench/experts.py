"""Times servers of a mixture that does not fit in their memory, taking turns. The first is compared with the others.

    python3 bench/experts.py model.gguf --cgroup FOLDER --server "hunch=build/hunch serve -m model.gguf" --server ...

FOLDER is a control group with a limit on memory, which counts the page cache too. Each server starts in it with none of
the model's file cached, and answers one request before those that are timed. The prompts are random tokens.
"""

import argparse
import json
import mmap
import os
import random
import shlex
import statistics
import sys
import time
from pathlib import Path

from server_process import Json, add_server_option, call, running, summary

FIRST_TOKEN, END_TOKEN = 1000, 30000  # ordinary tokens in any large vocabulary


def disk_rate(model: Path) -> float:
    """In MB/s, of 500 reads of a mebibyte each from anywhere in the file, one at a time."""
    reads, size = 500, 1 << 20
    with open(os.open(model, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file, mmap.mmap(-1, size) as aligned:
        start = time.monotonic()
        for block in random.choices(range(model.stat().st_size // size), k=reads):
            os.preadv(file.fileno(), [aligned], block * size)
        return reads * size / 1e6 / (time.monotonic() - start)


def complete(url: str, seed: int, prompt: int, reply: int) -> Json:
    tokens = random.Random(seed).choices(range(FIRST_TOKEN, END_TOKEN), k=prompt)
    body = {"prompt": tokens, "n_predict": reply, "seed": seed, "temperature": 1, "top_k": 40, "ignore_eos": True}
    status, answer = call(url, "/completion", body)
    if status != 200:
        sys.exit(answer.decode())
    timings: Json = json.loads(answer)["timings"]
    return timings


def measure(command: str, options: argparse.Namespace, seed: int) -> tuple[float, float]:
    """Tokens a second of prefill and of decoding."""
    with options.model.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    joining = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(options.cgroup)]
    with running([*joining, *shlex.split(command)]) as server:
        complete(server.url, 2 * seed, 128, 32)
        timings = complete(server.url, 2 * seed + 1, options.prompt, options.reply)
        status, metrics = call(server.url, "/metrics")
        for line in metrics.decode().splitlines() if status == 200 else []:
            if line.startswith("hunch:expert"):
                print(" ", line, file=sys.stderr)
    return timings["prompt_per_second"], timings["predicted_per_second"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--cgroup", type=Path, required=True)
    add_server_option(parser)
    parser.add_argument("--prompt", type=int, default=1024)
    parser.add_argument("--reply", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    commands = dict(server.split("=", 1) for server in options.server)
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for seed in range(options.rounds):
        print(f"the disk reads {disk_rate(options.model):.0f} MB/s", file=sys.stderr)
        for name, command in commands.items():
            rates[name].append(measure(command, options, seed))
            print(f"{name}: {rates[name][-1][0]:.1f} and {rates[name][-1][1]:.1f} tok/s", file=sys.stderr)
    first = next(iter(rates))
    for index, phase in enumerate(("prefill", "decoding")):
        for name, rounds in rates.items():
            ratios = [own[index] / other[index] for own, other in zip(rates[first], rounds, strict=True)]
            ratio = "" if name == first else f"; {first} is {summary(ratios)}"
            print(f"{phase}, {name}: {statistics.median(each[index] for each in rounds):.1f} tok/s{ratio}")


if __name__ == "__main__":
    main()
