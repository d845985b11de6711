"""Measures the total tokens a second that servers give to several clients at once, in alternating rounds.

    bench/clients.py --clients 1,4,16 \\
        --server "hunch=build/hunch serve -m model.gguf --cold" \\
        --server "plain=build/hunch serve -m model.gguf --cold" --fields 'plain={"speculative": false}' \\
        --server "llama.cpp=PATH/llama-server -m model.gguf -np 16 -c 8192"

A server is a URL, or a command that takes --port. A command is started afresh for each measurement, so that its draft
tables are empty. All servers get the same greedy chat requests. The rate is all generated tokens over the time from
the first request to the last reply, prompts included. The first server is compared with each of the others.
"""

import argparse
import contextlib
import http.client
import json
import math
import shlex
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from server_process import Json, call, running

Messages = list[Json]
LOOP_WORDS = 12  # about 16 tokens


@dataclass
class Server:
    name: str
    target: str
    fields: Json

    def is_url(self) -> bool:
        return self.target.startswith(("http://", "https://"))

    @contextlib.contextmanager
    def url(self) -> Iterator[str]:
        if self.is_url():
            yield self.target.rstrip("/").removesuffix("/v1")
        else:
            with running(shlex.split(self.target)) as server:
                yield server.url


@dataclass
class Reply:
    prompt: int  # its line in the file
    text: str
    tokens: int


@dataclass
class Measurement:
    server: str
    clients: int
    seconds: float
    replies: list[Reply]

    def rate(self) -> float:
        return sum(reply.tokens for reply in self.replies) / self.seconds


def read_prompts(path: Path) -> dict[int, Messages]:
    """By line number. A line has `messages`, a `prompt` or `turns`, of which the first is used."""
    prompts = {}
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            prompts[number] = entry.get("messages") or [
                {"role": "user", "content": entry.get("prompt") or entry["turns"][0]}
            ]
        except (ValueError, LookupError, AttributeError, TypeError):
            sys.exit(f'{path}, line {number}: expected an object with "messages", "prompt" or "turns"')
    return prompts


def loops(text: str) -> bool:
    """Whether half of the words lie in repeats. A loop is a drafter's best case, and inflates its rate."""
    words = text.split()
    seen: set[tuple[str, ...]] = set()
    repeated: set[int] = set()
    for start in range(len(words) - LOOP_WORDS + 1):
        run = tuple(words[start : start + LOOP_WORDS])
        if run in seen:
            repeated.update(range(start, start + LOOP_WORDS))
        seen.add(run)
    return bool(repeated) and 2 * len(repeated) >= len(words)


def measure(server: Server, clients: int, prompts: dict[int, Messages], tokens: int) -> Measurement:
    def ask(number: int, messages: Messages, limit: int) -> Reply:
        body = {"model": "any", "messages": messages, "temperature": 0, "max_tokens": limit, "cache_prompt": False}
        try:
            status, answer = call(url, "/v1/chat/completions", body | server.fields)
        except (OSError, http.client.HTTPException) as error:
            sys.exit(f"{server.name} did not answer: {error!r}")
        if status != 200:
            sys.exit(f"{server.name} answered {status}: {answer[:500]!r}")
        result = json.loads(answer)
        message = result["choices"][0]["message"]
        text = (message.get("reasoning_content") or "") + (message.get("content") or "")
        return Reply(number, text, result["usage"]["completion_tokens"])

    with server.url() as url, ThreadPoolExecutor(clients) as pool:
        ask(0, [{"role": "user", "content": "Say hello."}], 4)  # brings mapped weights into memory
        start = time.perf_counter()
        replies = list(pool.map(lambda number: ask(number, prompts[number], tokens), prompts))
        return Measurement(server.name, clients, time.perf_counter() - start, replies)


def spread(values: list[float], digits: int, unit: str = "") -> str:
    return f"{statistics.median(values):.{digits}f}{unit} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def report(measurements: list[Measurement]) -> str:
    """A Markdown table. The measurements of each server and client count are in the order of their rounds."""
    rounds: dict[tuple[int, str], list[Measurement]] = {}
    for each in measurements:
        rounds.setdefault((each.clients, each.server), []).append(each)
    first = measurements[0].server
    lines = [
        f"| Clients | Server | Total tok/s | {first} over it | Tokens a reply | Texts equal to {first}'s | Loops |",
        "|---" * 7 + "|",
    ]
    looping: set[int] = set()
    for (clients, name), own in rounds.items():
        pairs = list(zip(rounds[clients, first], own, strict=True))
        replies = [reply for each in own for reply in each.replies]
        equal = sum(a.text == b.text for ours, its in pairs for a, b in zip(ours.replies, its.replies, strict=True))
        looped = [reply.prompt for reply in replies if loops(reply.text)]
        looping.update(looped)
        cells = [
            str(clients),
            name,
            spread([each.rate() for each in own], 1),
            spread([ours.rate() / its.rate() for ours, its in pairs], 2, "x") if name != first else "",
            f"{statistics.mean(reply.tokens for reply in replies):.0f}",
            f"{equal} of {len(replies)}" if name != first else "",
            str(len(looped)),
        ]
        lines.append("| " + " | ".join(cells) + " |")
    if looping:
        lines.append(f"\nSome replies loop. Leave their prompts out with --skip {','.join(map(str, sorted(looping)))}")
    return "\n".join(lines)


def numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",")]


def named(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def named_object(text: str) -> tuple[str, Json]:
    name, value = named(text)
    return name, dict(json.loads(value))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--server", type=named, action="append", required=True, metavar="NAME=URL|NAME=COMMAND")
    add("--fields", type=named_object, action="append", default=[], metavar="NAME=JSON", help="more request fields")
    add("--clients", type=numbers, default=[1, 4, 16], help="default: 1,4,16")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--tokens", type=int, default=256, help="the most in a reply (default: 256)")
    add("--requests", type=int, default=4, help="the least in a measurement; each client sends as many (default: 4)")
    add("--prompts", type=Path, default=Path(__file__).with_name("client_prompts.jsonl"), help="a JSON Lines file")
    add("--skip", type=numbers, default=[], metavar="LINES", help="prompts to leave out, such as 3,17")
    add("--json", type=Path, metavar="FILE", help="also write every measurement, with its replies")
    options = parser.parse_args()

    fields, targets = dict(options.fields), dict(options.server)
    if len(targets) < len(options.server) or not fields.keys() <= targets.keys():
        parser.error("each --server needs a name of its own, and each --fields one of those names")
    if min(options.rounds, options.tokens, options.requests, *options.clients) < 1:
        parser.error("counts start at 1")
    if not options.prompts.is_file():
        parser.error(f"{options.prompts}: no such file")
    servers = [Server(name, target, fields.get(name, {})) for name, target in targets.items()]
    prompts = [each for each in read_prompts(options.prompts).items() if each[0] not in options.skip]
    counts = {clients: clients * math.ceil(options.requests / clients) for clients in options.clients}
    if max(counts.values()) > len(prompts):
        parser.error(f"a measurement needs {max(counts.values())} distinct prompts, and there are {len(prompts)}")
    if options.rounds * sum(counts.values()) > len(prompts) and any(server.is_url() for server in servers):
        print("Warning: prompts recur, so a server at a URL may draft from its earlier answers", file=sys.stderr)

    measurements = []
    used = 0
    for number in range(options.rounds):
        for clients, count in counts.items():
            batch = dict(prompts[(used + i) % len(prompts)] for i in range(count))
            used += count
            for server in servers if number % 2 == 0 else reversed(servers):
                measurements.append(measure(server, clients, batch, options.tokens))
                rate = measurements[-1].rate()
                print(f"Round {number + 1}, {clients} at once, {server.name}: {rate:.1f} tok/s", file=sys.stderr)
    print(report(measurements))
    if options.json:
        options.json.write_text(json.dumps([asdict(each) for each in measurements], indent=1) + "\n")


if __name__ == "__main__":
    main()
