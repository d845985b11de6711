"""Unpacks the zip into a fresh Wine prefix, as a new user would. `./dev windows` builds what this needs."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/cli"))


class Program:
    """hunch for one system, run in one folder."""

    def __init__(self, command, folder, env):
        self.command, self.folder, self.env = command, folder, env

    def attempt(self, *args, input=b"", env=None):
        # Through files, since Wine's own services would keep a pipe open.
        out, err = self.folder / ".stdout", self.folder / ".stderr"
        with out.open("wb") as stdout, err.open("wb") as stderr:
            options = {"cwd": self.folder, "env": self.env | (env or {}), "stdout": stdout, "stderr": stderr}
            done = subprocess.run([self.command, *map(str, args)], input=input, timeout=120, **options)
        return subprocess.CompletedProcess(args, done.returncode, out.read_bytes(), err.read_text())

    def __call__(self, *args, **options):
        result = self.attempt(*args, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def replies(self, model, *args, **options):
        text = self("run", "-m", model, "--json", "--top-logprobs", 20, *args, **options)
        return [json.loads(line) for line in text.split("\n") if line]


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def plain_environment():
    hidden = ("HF_", "XDG_", "HUNCH_", "LLAMA_", "OLLAMA_", "WINE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    return env | {"HF_HUB_OFFLINE": "1", "HUNCH_DEVICE": "cpu", "LC_ALL": "C.UTF-8"}


@pytest.fixture(scope="session")
def wine():
    """The environment of a running Wine. The prefix is kept between runs, since it is slow to make."""
    prefix = ROOT / "build-windows/wine"
    prefix.mkdir(exist_ok=True)
    env = plain_environment() | {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    quiet = {"env": env, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent=60"], **quiet)
    subprocess.run(["wine", "cmd", "/c", "exit"], check=True, **quiet)
    yield env
    subprocess.run(["wineserver", "--kill"], **quiet)  # only this prefix's


@pytest.fixture(scope="session")
def launcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked") / "Программы и 🦙"
    zipfile.ZipFile(ROOT / "dist/hunch-windows-x86_64.zip").extractall(folder)
    (folder / "start").write_text(f'#!/bin/sh\nexec wine "{folder}/hunch/hunch.exe" "$@"\n')
    (folder / "start").chmod(0o755)
    return folder / "start"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "Zoë 模型").mkdir()
    return tmp_path / "Zoë 模型"


@pytest.fixture
def windows(wine, launcher, folder):
    """Wine sets USERPROFILE itself, so the caches are moved by their own variables."""
    caches = {"HF_HOME": windows_path(folder / "hf"), "HUNCH_CACHE": windows_path(folder / "own")}
    return Program(launcher, folder, wine | caches)


@pytest.fixture
def linux(folder):
    return Program(ROOT / os.environ.get("HUNCH", "build/hunch"), folder, plain_environment() | {"HOME": str(folder)})
