"""Starts `hunch stage`, and makes private networks for it."""

import re
import subprocess
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from conftest import HUNCH
from servers import PATIENCE, wait_until


class Stage(AbstractContextManager):
    """A running stage. `join` is for --stage. `inside` is a command's prefix from a Network.

    With None for its model, it gets its layers from the coordinator.
    """

    def __init__(self, model, *args, listen="127.0.0.1:0", inside=()):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        self._log, self._join_file = folder / "log", folder / "join"
        files = ["--identity", folder / "identity", "--join-file", self._join_file]
        own = [] if model is None else ["-m", model]
        self._command = [*inside, HUNCH, "stage", *own, "-t", 1, *files, *args, "--listen"]
        self.address = listen
        self.join = f"@{self._join_file}"
        self.start()

    def start(self):
        """Again after `kill`, at the same address and with a new log."""
        with self._log.open("w") as log:
            command = [*map(str, self._command), self.address]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            self.address = wait_until(self._listening)[1]
        except BaseException:
            self.kill()
            raise

    def _listening(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"Listening on (\S+)\. ", self.log())

    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE)

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()


def status_bytes(process, name):
    """A figure of /proc/PID/status, such as VmHWM."""
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


class Network(AbstractContextManager):
    """Machines 10.77.0.1 and up, as network namespaces on a bridge that leads nowhere else. Needs no root."""

    @staticmethod
    def is_possible():
        try:
            with Network(1):
                return True
        except (OSError, subprocess.SubprocessError):
            return False

    def __init__(self, machines):
        self._holders = []
        try:
            self._switch = self._hold("unshare", "--user", "--map-root-user", "--net")
            self._ip(self._switch, "link add name switch up type bridge")
            self.inside = [self._add(machine) for machine in range(machines)]
        except BaseException:
            self.__exit__()
            raise

    @staticmethod
    def host(machine):
        return f"10.77.0.{machine + 1}"

    def unplug(self, machine):
        self._ip(self._switch, f"link set dev port{machine} down")

    def _hold(self, *command):
        """Keeps a new namespace alive with a `cat`, and returns the prefix that runs a command in it."""
        holder = subprocess.Popen(
            [*command, "sh", "-c", "echo && exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._holders.append(holder)
        if not holder.stdout.readline():
            raise OSError("no namespace")
        return ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]

    def _add(self, machine):
        inside = self._hold(*self._switch, "unshare", "--net")
        pair = f"link add name port{machine} up master switch type veth peer name eth0 netns {self._holders[-1].pid}"
        self._ip(self._switch, pair)
        self._ip(inside, f"address add {self.host(machine)}/24 dev eth0", "link set dev eth0 up", "link set dev lo up")
        return inside

    @staticmethod
    def _ip(inside, *commands):
        subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)

    def __exit__(self, *_):
        for holder in self._holders:
            holder.communicate()
