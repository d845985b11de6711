"""Keeps `hunch serve` under mixed load, and checks every reply, the statuses, /health and the resident memory.

    bench/soak.py -- -m model.gguf
    bench/soak.py --minutes 5 -- -m model.gguf --memory 300

What follows `--` goes to the server, after `--cache-ram 128`, a bound that the load soon reaches. First a server
without speculation answers a set of conversations alone, with its cache off. Then the clients replay them on a fresh
server, streamed or not, between requests that are malformed and new prompts that they abandon. The exit code is 1 if
any check fails.
"""

import argparse
import contextlib
import http.client
import json
import random
import re
import socket
import statistics
import struct
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from server_process import Json, Running, call, connect, running, send

CHAT, COMPLETIONS, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
MESSAGES, COMPLETION = "/v1/messages", "/completion"

PROMPTS = [
    json.loads(line)["prompt"]
    for line in Path(__file__).with_name("client_prompts.jsonl").read_text("utf-8").splitlines()
]
WORDS = " ".join(PROMPTS).split()
FOLLOW_UPS = ["Go on.", "Say that again, word for word.", "Make it shorter.", "Why?"]
SCHEMA = {
    "type": "object",
    "properties": {
        "title": {"type": "string", "maxLength": 24},
        "level": {"enum": ["easy", "hard"]},
        "steps": {"type": "array", "items": {"type": "integer"}, "maxItems": 4},
    },
    "required": ["title", "level", "steps"],
    "additionalProperties": False,
}

HELLO = [{"role": "user", "content": "Hello"}]
MALFORMED: list[tuple[str, Json | bytes]] = [
    (CHAT, b""),
    (CHAT, b'{"messages": [{"role": "user", "content": "cut'),
    (CHAT, b'{"messages": [{"role": "user", "content": "\xc3\x28"}]}'),
    (CHAT, b"[" * 100_000),
    (CHAT, {"messages": "Hello"}),
    (CHAT, {"messages": HELLO, "temperature": "warm"}),
    (CHAT, {"messages": HELLO, "top_p": 7, "stream": True}),
    (CHAT, {"messages": HELLO, "json_schema": {"$ref": "#/nowhere"}}),
    (COMPLETIONS, {"prompt": [-1, 2**31 - 1]}),
    (COMPLETION, {"prompt": "Hello", "grammar": "root ::= ("}),
    (MESSAGES, {"messages": [{"role": "user", "content": 7}], "max_tokens": 4}),
    (RESPONSES, {"input": 7}),
    ("/v1/nothing", {}),
]
NOT_HTTP = [
    b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
    b"POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: many\r\n\r\n",
    b"POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n",
    b"POST /completion HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b'POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500\r\n\r\n{"prompt":',
    b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Long: " + b"a" * 200_000 + b"\r\n\r\n",
]

# Where each route puts the text and the count of its tokens, in a whole reply or in an event.
Place = tuple[str | int, ...]
TEXT: dict[str, list[Place]] = {
    CHAT: [("choices", 0, "message", "content"), ("choices", 0, "delta", "content")],
    COMPLETIONS: [("choices", 0, "text")],
    COMPLETION: [("content",)],
    MESSAGES: [("content", -1, "text"), ("delta", "text")],
    RESPONSES: [("output", -1, "content", 0, "text"), ("delta",)],
}
TOKENS: list[Place] = [
    ("usage", "completion_tokens"),
    ("usage", "output_tokens"),
    ("response", "usage", "output_tokens"),
    ("tokens_predicted",),
]


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int


@dataclass
class Turn:
    route: str
    body: Json
    expected: Reply


class Refused(Exception):
    def __init__(self, status: int, body: object) -> None:
        super().__init__(f"status {status}: {body!r:.300}")
        self.status = status


def at(value: Any, place: Place) -> Any:
    try:
        for key in place:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def ask(url: str, route: str, body: Json) -> Reply:
    status, answer = call(url, route, body)
    if status != 200:
        raise Refused(status, answer)
    parts = re.findall(rb"^data: (\{.*)$", answer, re.MULTILINE) if body.get("stream") else [answer]
    text, tokens = "", -1
    for part in map(json.loads, parts):
        if error := part.get("error") or at(part, ("response", "error")):
            raise Refused(503 if error.get("code") == 503 else 500, error)
        if at(part, ("type",)) in (None, "message", "content_block_delta", "response.output_text.delta"):
            text += "".join(at(part, place) or "" for place in TEXT[route])
        tokens = max(tokens, *(at(part, place) or 0 for place in TOKENS))
    return Reply(text, tokens)


def request_body(route: str, messages: list[Json], tokens: int) -> Json:
    if route in (COMPLETION, COMPLETIONS):
        prompt = "\n".join(message["content"] for message in messages)
        return {"prompt": prompt, "n_predict" if route == COMPLETION else "max_tokens": tokens}
    if route == RESPONSES:
        return {"input": messages, "max_output_tokens": tokens}
    return {"messages": messages, "max_tokens": tokens}


def streamed(route: str, body: Json) -> Json:
    usage = {"stream_options": {"include_usage": True}} if route in (CHAT, COMPLETIONS) else {}
    return body | {"stream": True} | usage


def noise(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words))


def answer_alone(url: str, route: str, chance: random.Random, options: argparse.Namespace) -> list[Turn]:
    """Makes up a conversation of one to three turns."""
    fields: Json = {"model": "any", "temperature": 0}
    if chance.random() < 0.5:
        fields |= {"temperature": chance.choice([0.5, 1.0]), "seed": chance.randrange(2**31)}
    if route in (CHAT, COMPLETION) and chance.random() < 0.4:
        fields["json_schema"] = SCHEMA
    elif route in (CHAT, COMPLETIONS) and chance.random() < 0.3:
        fields |= {"stop": [". "], "presence_penalty": 0.5}
    text = chance.choice(PROMPTS)
    if chance.random() < 0.2:
        text = f"Copy this: {noise(chance, options.long_words)}"

    turns = []
    messages = [{"role": "user", "content": text}]
    for _ in range(chance.randint(1, 3)):
        body = request_body(route, messages, chance.randint(1, options.tokens)) | fields
        reply = ask(url, route, body | {"speculative": False, "cache_prompt": False})
        turns.append(Turn(route, body, reply))
        messages = [
            *messages,
            {"role": "assistant", "content": reply.text or "Well."},
            {"role": "user", "content": chance.choice(FOLLOW_UPS)},
        ]
    return turns


class Load:
    """What the clients do, and what they have seen."""

    def __init__(self, url: str, conversations: list[list[Turn]], options: argparse.Namespace) -> None:
        self.url = url
        self.conversations = conversations
        self.options = options
        self.is_over = threading.Event()
        self.lock = threading.Lock()
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []

    def count(self, what: str, amount: int = 1) -> None:
        with self.lock:
            self.counts[what] += amount

    def client(self, seed: int) -> None:
        chance = random.Random(seed)
        acts: list[Callable[[random.Random], None]] = [self.converse, self.abandon, self.misspeak, self.babble]
        act = acts[seed % len(acts)]  # so that the shortest run has some of each
        while True:
            try:
                act(chance)
            except Exception as error:
                if isinstance(error, Refused) and error.status == 503:
                    self.count("refusals with 503")
                else:
                    self.faults.append(f"{act.__name__}: {error!r}")
                self.is_over.wait(0.5)
            if self.is_over.is_set():
                return
            act = chance.choices(acts, [12, 4, 3, 1])[0]

    def converse(self, chance: random.Random) -> None:
        for turn in chance.choice(self.conversations):
            body = streamed(turn.route, turn.body) if chance.random() < 0.5 else turn.body
            reply = ask(self.url, turn.route, body | ({"speculative": False} if chance.random() < 0.1 else {}))
            if reply != turn.expected:
                self.faults.append(f"a wrong reply from {turn.route} to {body!r}: {reply!r}, not {turn.expected!r}")
            self.count("replies checked")
            self.count("tokens checked", reply.tokens)
            if self.is_over.is_set():
                return

    def abandon(self, chance: random.Random) -> None:
        """Leaves during a long prompt or in the middle of a reply, with a close or a reset."""
        route = chance.choice(list(TEXT))
        is_early = chance.random() < 0.5
        messages = [{"role": "user", "content": noise(chance, self.options.long_words if is_early else 12)}]
        body = request_body(route, messages, 4 * self.options.tokens)
        with contextlib.closing(connect(self.url)) as connection:
            send(connection, route, streamed(route, body) if not is_early or chance.random() < 0.5 else body)
            if chance.random() < 0.5:
                connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if is_early:
                time.sleep(chance.expovariate(2))
            else:
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise Refused(response.status, response.read())
                    response.read(chance.randrange(4000))
        self.count("requests abandoned")

    def misspeak(self, chance: random.Random) -> None:
        route, body = chance.choice(MALFORMED)
        status, answer = call(self.url, route, body)
        if not 400 <= status < 500:
            raise Refused(status, (route, body, answer))
        self.count("malformed requests")

    def babble(self, chance: random.Random) -> None:
        """Breaks HTTP itself. The server may answer with a 4xx, or only close."""
        status = b""
        with contextlib.closing(connect(self.url)) as connection:
            connection.connect()
            with contextlib.suppress(ConnectionError):
                connection.sock.sendall(chance.choice(NOT_HTTP))
                with contextlib.suppress(OSError):  # it has closed already
                    connection.sock.shutdown(socket.SHUT_WR)
                status = connection.sock.recv(12, socket.MSG_WAITALL)[9:]
        if status and not status.startswith(b"4"):
            raise Refused(int(status), "to broken HTTP")
        self.count("malformed requests")


def resident_mebibytes(pid: int) -> float:
    found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def metric(url: str, name: str) -> int:
    found = re.search(rf"^{name} (\S+)", call(url, "/metrics")[1].decode(), re.MULTILINE)
    if not found:
        sys.exit(f"/metrics lacks {name}")
    return int(float(found[1]))


def watch(server: Running, load: Load, seconds: float) -> tuple[list[float], list[float]]:
    """Returns samples of the resident memory, and of the time that /health takes."""
    memory: list[float] = []
    waits: list[float] = []
    start = time.monotonic()
    lines = 0
    print("| Seconds | Resident MiB | Replies | Evictions | Pauses | Faults |\n" + "|---" * 6 + "|")
    while (now := time.monotonic() - start) < seconds:
        status, _ = call(server.url, "/health")
        waits.append(time.monotonic() - start - now)
        if status != 200:
            load.faults.append(f"/health answered {status}")
        memory.append(resident_mebibytes(server.process.pid))
        if now >= lines * seconds / 20:
            lines += 1
            evictions = metric(server.url, "hunch:prefix_evictions_total")
            pauses = metric(server.url, "hunch:request_pauses_total")
            cells = [round(now), round(memory[-1]), load.counts["replies checked"], evictions, pauses, len(load.faults)]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        time.sleep(0.25)
    return memory, waits


def memory_growth(samples: list[float]) -> float:
    """From the second quarter of the run to the last, as a fraction. In the first, the caches fill."""
    quarter = len(samples) // 4
    return statistics.median(samples[-quarter:]) / statistics.median(samples[quarter : 2 * quarter]) - 1


def becomes_idle(url: str) -> bool:
    deadline = time.monotonic() + 60
    while metric(url, "llamacpp:requests_processing") + metric(url, "llamacpp:requests_deferred") > 0:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def soak(server: Running, conversations: list[list[Turn]], options: argparse.Namespace) -> list[str]:
    """Prints what happens, and returns the faults."""
    load = Load(server.url, conversations, options)
    seeds = range(options.seed * options.clients, (options.seed + 1) * options.clients)
    clients = [threading.Thread(target=load.client, args=(seed,), daemon=True) for seed in seeds]
    for client in clients:
        client.start()
    try:
        memory, waits = watch(server, load, options.minutes * 60)
    except (OSError, http.client.HTTPException) as error:
        return [f"the server stopped answering: {error!r}", *load.faults]
    finally:
        load.is_over.set()
    for client in clients:
        client.join()

    print("\n" + ", ".join(f"{count} {what}" for what, count in sorted(load.counts.items())))
    evictions = metric(server.url, "hunch:prefix_evictions_total")
    print(f"{evictions} evictions, {metric(server.url, 'hunch:request_pauses_total')} pauses")
    print(f"/health took {statistics.median(waits) * 1000:.1f} ms, and at most {max(waits) * 1000:.0f} ms")
    if max(waits) > options.health_seconds:
        load.faults.append("/health was slow")
    if options.minutes < 2:
        print(f"Memory peaked at {max(memory):.0f} MiB; the run is too short to say whether it is flat")
    else:
        growth = memory_growth(memory)
        verdict = "is flat" if growth <= 0.05 else "grows"
        print(f"Memory {verdict}: {growth:+.1%} from the second quarter to the last, peak {max(memory):.0f} MiB")
        if verdict == "grows":
            load.faults.append("memory grows")
    if load.counts["replies checked"] == 0:
        load.faults.append("no reply was completed")
    if not becomes_idle(server.url):
        load.faults.append("requests outlive their clients")
    return load.faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("flags", nargs="*", help="of hunch serve")
    add("--hunch", default=str(Path(__file__).parent.parent / "build/hunch"))
    add("--clients", type=int, default=32, help="default: 32")
    add("--minutes", type=float, default=20, help="default: 20")
    add("--conversations", type=int, default=100, help="distinct ones (default: 100)")
    add("--tokens", type=int, default=64, help="the most in a reply (default: 64)")
    add("--long-words", type=int, default=400, help="the words of a long prompt (default: 400)")
    add("--health-seconds", type=float, default=1, help="the longest that /health may take (default: 1)")
    add("--seed", type=int, default=0)
    options = parser.parse_args()
    if min(options.clients, options.minutes, options.conversations, options.tokens, options.long_words) <= 0:
        parser.error("counts and times must be positive")

    command = [options.hunch, "serve", "--cache-ram", "128", *options.flags]
    chance = random.Random(options.seed)
    routes = [CHAT, MESSAGES, COMPLETION, RESPONSES, COMPLETIONS, CHAT]
    print(f"Answering {options.conversations} conversations alone", file=sys.stderr)
    with running([*command, "--drafters", "none"]) as alone:
        try:
            conversations = [
                answer_alone(alone.url, routes[i % len(routes)], chance, options) for i in range(options.conversations)
            ]
        except Refused as refusal:
            sys.exit(f"a solo run got {refusal}")
    with running(command) as server:
        faults = soak(server, conversations, options)
    faults += [f"a server ended with {code}" for each in (alone, server) if (code := each.process.returncode) != 0]
    for fault in faults[:10]:
        print(f"Fault: {fault}")
    print(f"FAILED, with {len(faults)} faults" if faults else "Passed")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
