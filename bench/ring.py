"""Runs `hunch bench stages` with each machine in a network namespace of its own, over TLS, with delay and loss beneath
TCP. Flags that are not listed here go to that command."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from namespaces import Links, Network

HUNCH = str(Path(__file__).parent.parent / os.environ.get("HUNCH", "build/hunch"))


def start(stack: contextlib.ExitStack, inside: list[str], *args: str, log: int | None) -> subprocess.Popen[bytes]:
    """Runs hunch until the stack closes, or this process is killed."""
    command = [*inside, "setpriv", "--pdeathsig", "KILL", HUNCH, *args]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    process = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=offline)
    )
    stack.callback(process.kill)
    return process


def start_stage(stack: contextlib.ExitStack, network: Network, machine: int, flags: list[str]) -> str:
    """Returns what --stage takes."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    join, log = folder / "join", folder / "log"
    own = ["--listen", f"{network.host(machine)}:7070", "--identity", f"{folder}/identity", "--join-file", str(join)]
    with log.open("w") as output:
        stage = start(stack, network.inside[machine], "stage", *flags, *own, log=output.fileno())
    while not join.exists() or not join.stat().st_size:
        if stage.poll() is not None:
            sys.exit(f"a stage did not start: {log.read_text()}")
        time.sleep(0.05)
    return f"@{join}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", help="it and its drafter must be on disk, as after `hunch pull`")
    parser.add_argument("--machines", type=int, default=3, help="the coordinator included")
    parser.add_argument("--delay", type=float, default=100, help="milliseconds on each link, one way")
    parser.add_argument("--loss", type=float, default=0.1, help="percent of the packets, in each direction")
    parser.add_argument("--congestion-control", help="TCP's, such as cubic or bbr (default: the system's)")
    parser.add_argument("-t", "--threads", default="1", help="of each machine")
    parser.add_argument("--isa", help="of each machine")
    options, rest = parser.parse_known_args()
    if not (2 <= options.machines <= 16 and 0 <= options.delay <= 1000 and 0 <= options.loss <= 10):
        parser.error("--machines must be from 2 to 16, --delay from 0 to 1000, and --loss from 0 to 10")
    flags = ["-m", options.model, "-t", options.threads, "--device", "cpu"]
    flags += ["--isa", options.isa] if options.isa else []

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as stack:
        links = Links(options.delay, options.loss / 100, options.congestion_control)
        try:
            network = stack.enter_context(Network(options.machines, links))
        except (OSError, subprocess.SubprocessError) as error:
            sys.exit(f"{error}. This needs user namespaces, /dev/net/tun, util-linux and iproute2.")
        if not options.congestion_control:
            print("TCP uses", Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip(), file=sys.stderr)
        joins = [f"--stage={start_stage(stack, network, machine, flags)}" for machine in range(1, options.machines)]
        return start(stack, network.inside[0], "bench", "stages", *flags, *joins, *rest, log=None).wait()


if __name__ == "__main__":
    sys.exit(main())
