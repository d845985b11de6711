"""Starts, calls and stops an HTTP server, for the scripts beside this one."""

import argparse
import contextlib
import http.client
import json
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

PATIENCE = 900  # seconds, for a start or for an answer


def connect(url: str) -> http.client.HTTPConnection:
    parts = urllib.parse.urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    return kind(parts.netloc, timeout=PATIENCE)


def send(connection: http.client.HTTPConnection, path: str, body: Json | bytes | None = None) -> None:
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, data, {"Content-Type": "application/json"})


def call(url: str, path: str, body: Json | bytes | None = None) -> tuple[int, bytes]:
    """A POST, or without a body a GET. Returns the status and the whole response."""
    with contextlib.closing(connect(url)) as connection:
        send(connection, urllib.parse.urlsplit(url).path.rstrip("/") + path, body)
        response = connection.getresponse()
        return response.status, response.read()


def is_healthy(url: str) -> bool:
    try:
        return call(url, "/health")[0] == 200
    except (OSError, http.client.HTTPException):
        return False


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass
class Running:
    url: str
    process: subprocess.Popen[bytes]


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[Running]:
    """Adds `--port` to the command, and waits until it is ready. If it fails, the end of its output is shown."""
    port = free_port()
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                [*command, "--port", str(port)], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        except OSError as error:
            sys.exit(f"cannot start {command[0]}: {error.strerror}")
        try:
            server = Running(f"http://127.0.0.1:{port}", process)
            deadline = time.monotonic() + PATIENCE
            while not is_healthy(server.url):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{shlex.join(command)} did not start")
                time.sleep(0.05)
            yield server
        finally:
            has_died = process.poll() is not None
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(60)
            process.kill()
            if process.wait() > 0 or has_died:
                log.seek(0)
                lines = [line for line in log if not line.startswith(b"127.0.0.1 ")]  # all but the requests
                print(b"".join(lines[-200:]).decode(errors="replace"), file=sys.stderr)


def add_server_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--server", action="append", required=True, metavar="NAME=COMMAND")


@contextlib.contextmanager
def running_all(servers: list[str]) -> Iterator[dict[str, str]]:
    """Starts each NAME=COMMAND, and gives their URLs by name."""
    with contextlib.ExitStack() as stack:
        commands = dict(server.split("=", 1) for server in servers)
        yield {name: stack.enter_context(running(shlex.split(command))).url for name, command in commands.items()}


def summary(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
