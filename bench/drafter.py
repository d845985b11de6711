"""Measures a block drafter: as a chain, as a plain DDTree, and beside the drafters that need no training.

    PYTHONPATH=build/python .venv/bin/python bench/drafter.py model.gguf drafter.gguf prompts.jsonl

A line of the file has `prompt` or `turns`. Each setting has a cold engine, and they take turns prompt by prompt.
Replies are greedy and must be equal; those that loop are left out. Rates mean something only on an idle machine.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from clients import loops

import hunch


def settings_for(drafter: str, nodes: int) -> dict[str, dict[str, Any]]:
    return {
        "plain": {"drafters": []},
        "chain": {"draft": drafter, "plain_tree": hunch.PlainTree(budget=nodes, top_k=1)},
        "tree": {"draft": drafter, "plain_tree": hunch.PlainTree(budget=nodes, top_k=nodes)},
        "free": {},
        "joined": {"draft": drafter},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("drafter")
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--settings", default="plain,chain,tree,free,joined", help="which to run (%(default)s)")
    parser.add_argument("--nodes", type=int, default=15, help="of the plain tree (%(default)s)")
    parser.add_argument("--tokens", type=int, default=128, help="the most in a reply (%(default)s)")
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()

    model = hunch.Model(options.model)
    known = settings_for(options.drafter, options.nodes)
    names = options.settings.split(",")
    if unknown := set(names) - set(known):
        parser.error(f"there is no setting {min(unknown)}")
    engines = {name: hunch.Engine(model, threads=options.threads, **known[name]) for name in names}
    timings: dict[str, list[hunch.Timings]] = {name: [] for name in names}
    for number, line in enumerate(map(json.loads, options.prompts.read_text().splitlines()), 1):
        prompt = line.get("prompt") or line["turns"][0]
        replies = [engine.generate(prompt, temperature=0, max_tokens=options.tokens) for engine in engines.values()]
        if any(reply.tokens != replies[0].tokens for reply in replies):
            sys.exit(f"the replies to line {number} differ")
        if loops(replies[0].text):
            print(f"line {number} loops, and is left out", file=sys.stderr)
            continue
        for name, reply in zip(names, replies, strict=True):
            timings[name].append(reply.timings)
        passes = [reply.timings.passes for reply in replies]
        print(f"line {number}: {len(replies[0].tokens)} tokens; passes: {passes}", file=sys.stderr)

    print("| Setting | Tokens a pass | Nodes a pass | tok/s |\n|---|---|---|---|")
    for name, all_timings in timings.items():
        tokens, rounds, nodes, milliseconds = (
            sum(getattr(each, field) for each in all_timings)
            for field in ("predicted_n", "passes", "draft_n", "predicted_ms")
        )
        print(f"| {name} | {tokens / rounds:.3f} | {nodes / rounds:.1f} | {1000 * tokens / milliseconds:.1f} |")


if __name__ == "__main__":
    main()
