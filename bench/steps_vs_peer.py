"""Times hunch's steps and prefill against llama.cpp-style peers, in alternating rounds.

    bench/steps_vs_peer.py model.gguf --peer "ik=PATH/llama-batched-bench -rtr" \\
        --peer "llama.cpp=PATH/llama-batched-bench"

A peer is the path of its llama-batched-bench, with any flags. Its step of N rows is one token for each of N sequences
that share the prompt, with full logits for each. Compile peers for this CPU, and keep the machine idle.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

Figures = dict[str, float]  # milliseconds a step by row count, and "prefill" in milliseconds a token


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr[-2000:]}")
    return result.stdout + result.stderr


def time_hunch(options: argparse.Namespace) -> Figures:
    command = [options.hunch, "bench", "steps", "--json", "-m", options.model, "--rows", options.rows]
    command += ["--device", options.device, "--repeats", str(options.steps)]
    report = json.loads(output_of([*command, "-t", options.threads, "-c", options.context]).splitlines()[0])
    print(
        f"  first step {report['steps'][0]['gb_per_second']:.1f} of {report['memory_gb_per_second']:.1f} GB/s;"
        f" prefill {report['prefill_giga_multiply_adds']:.0f} of {report['peak_giga_multiply_adds']:.0f} G/s",
        file=sys.stderr,
    )
    return {str(step["rows"]): step["ms"] for step in report["steps"]} | {
        "prefill": 1000 / report["prefill_per_second"]
    }


def time_peer(command: str, options: argparse.Namespace) -> Figures:
    steps = options.steps
    room = int(options.context) + steps * max(map(int, options.rows.split(",")))
    flags = ["-m", options.model, "-t", options.threads, "-c", str(room + 256), "-pps", "-npp", options.context]
    figures: Figures = {}
    prefills = []
    for line in output_of([*shlex.split(command), *flags, "-ntg", str(steps), "-npl", options.rows]).splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) > 8 and cells[1] == options.context:  # | PP | TG | B | N_KV | T_PP s | S_PP t/s | T_TG s | ...
            figures[cells[3]] = float(cells[7]) * 1000 / steps
            prefills.append(float(cells[5]) * 1000 / int(options.context))
    if not prefills:
        sys.exit(f"{command} printed no table of results")
    return figures | {"prefill": statistics.median(prefills)}


def print_table(rounds: list[dict[str, Figures]]) -> None:
    keys = list(rounds[0]["hunch"])
    print("| | " + " | ".join("Prefill, tok/s" if key == "prefill" else f"{key} rows, ms" for key in keys) + " |")
    print("|---" * (len(keys) + 1) + "|")
    for name in rounds[0]:
        medians = {key: statistics.median(each[name][key] for each in rounds) for key in keys}
        print(
            f"| {name} | "
            + " | ".join(f"{1000 / ms if key == 'prefill' else ms:.4g}" for key, ms in medians.items())
            + " |"
        )
    cells = []
    for key in keys:
        ratios = [
            min(peer[key] for name, peer in each.items() if name != "hunch") / each["hunch"][key] for each in rounds
        ]
        cells.append(f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
    print("| hunch over the fastest peer | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--hunch", default=str(Path(__file__).parent.parent / "build/hunch"))
    parser.add_argument("--threads", default="2")
    parser.add_argument("--device", default="cpu", help="hunch's")
    parser.add_argument("--steps", type=int, default=9, help="that are timed for each row count")
    parser.add_argument("--context", default="512")
    parser.add_argument("--rows", default="1,8")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not all("=" in peer for peer in options.peer):
        parser.error("--peer takes NAME=COMMAND")
    peers = dict(peer.split("=", 1) for peer in options.peer)

    rounds = []
    for number in range(1, options.rounds + 1):
        print(f"Round {number} of {options.rounds}", file=sys.stderr)
        rounds.append(
            {"hunch": time_hunch(options)} | {name: time_peer(command, options) for name, command in peers.items()}
        )
    print_table(rounds)


if __name__ == "__main__":
    main()
