"""Private networks on one Linux machine, for ring.py and the tests. They lead nowhere else, and need no root."""

import contextlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Links:
    """What happens to each packet between two machines."""

    delay: float  # milliseconds, one way
    loss: float  # a probability
    congestion_control: str | None = None  # TCP's; by default the system's


class Network(contextlib.AbstractContextManager["Network"]):
    """Machines 10.77.0.1 and up, as network namespaces on a bridge, or with `links` on packet_relay.py.

    `inside` has the prefix that runs a command on each machine."""

    @staticmethod
    def is_possible(links: Links | None = None) -> bool:
        try:
            with Network(1, links):
                return True
        except (OSError, subprocess.SubprocessError):
            return False

    def __init__(self, machines: int, links: Links | None = None) -> None:
        self._helpers: list[subprocess.Popen[bytes]] = []
        try:
            self._switch = self._hold("unshare", "--user", "--map-root-user", "--net")
            if links:
                self._start_relay(machines, links)
            else:
                self._ip(self._switch, "link add name switch up type bridge")
            self.inside = [self._add(machine, links) for machine in range(machines)]
        except BaseException:
            self.__exit__()
            raise

    @staticmethod
    def host(machine: int) -> str:
        return f"10.77.0.{machine + 1}"

    def unplug(self, machine: int) -> None:
        """From the bridge."""
        self._ip(self._switch, f"link set dev port{machine} down")

    def _start(self, *command: str) -> int:
        """The command prints a line once it is ready, and ends with its input. So it never outlives this process."""
        helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
        self._helpers.append(helper)
        if not helper.stdout or not helper.stdout.readline():
            raise OSError("cannot make a network of namespaces")
        return helper.pid

    def _hold(self, *command: str) -> list[str]:
        """Keeps a new namespace alive with a `cat`, and returns the prefix that runs a command in it."""
        holder = self._start(*command, "sh", "-c", "echo && exec cat")
        return ["nsenter", "--target", str(holder), "--user", "--net", "--preserve-credentials"]

    def _start_relay(self, machines: int, links: Links) -> None:
        script = Path(__file__).with_name("packet_relay.py")
        relay = self._start(*self._switch, sys.executable, *map(str, (script, machines, links.delay, links.loss)))
        with contextlib.suppress(PermissionError):  # so that it keeps time while all cores compute
            os.sched_setscheduler(relay, os.SCHED_FIFO, os.sched_param(1))

    def _add(self, machine: int, links: Links | None) -> list[str]:
        inside = self._hold(*self._switch, "unshare", "--net")
        far_end = f"name eth0 netns {self._helpers[-1].pid}"
        if links:  # with a queue that no burst overflows
            self._ip(self._switch, f"link set dev port{machine} txqueuelen 30000 {far_end}")
        else:
            self._ip(self._switch, f"link add name port{machine} up master switch type veth peer {far_end}")
        self._ip(inside, f"address add {self.host(machine)}/24 dev eth0", "link set dev eth0 up", "link set dev lo up")
        if links and links.congestion_control:
            route = ["route", "change", "10.77.0.0/24", "dev", "eth0", "congctl", links.congestion_control]
            subprocess.run([*inside, "ip", *route], check=True)
        return inside

    @staticmethod
    def _ip(inside: list[str], *commands: str) -> None:
        subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)

    def __exit__(self, *_: object) -> None:
        for helper in self._helpers:
            helper.communicate()
