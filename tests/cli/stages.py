"""Starts `hunch stage`."""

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
