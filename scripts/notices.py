"""Finds where each file of others comes from, and writes the notices that a package owes them."""

import importlib.metadata
import json
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from bundle import BundleError

PREFACE = """\
This package of hunch includes the works below, as libraries, as data, or compiled in from their headers. Each has its
own licence, whose text follows the list.

The libraries are separate files, which you may replace with your own builds. Their code is unchanged. They are
stripped, and their file names, search paths and some symbols' names differ, as does the folder of OpenSSL's settings.
scripts/bundle.py, in hunch's source, makes those changes.

Debian's mirrors drop a source package once an update replaces it. Debian's snapshot archive keeps every version, by
the name and the version that are given here.
"""


@dataclass(frozen=True)
class Work:
    name: str
    version: str
    source: str  # where to get it
    licences: tuple[Path, ...]


class Origin(Protocol):
    def work_of(self, file: Path) -> Work | None: ...


@dataclass
class Debian:
    """The packages that dpkg has installed under a root."""

    root: Path = Path("/")

    def query(self, *arguments: str) -> str:
        command = ["dpkg-query", f"--admindir={self.root / 'var/lib/dpkg'}", *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    @cached_property
    def _owners(self) -> dict[str, str]:
        """By a path without /usr, since /lib and /usr/lib are one folder."""
        lists = (self.root / "var/lib/dpkg/info").glob("*.list")
        return {line.removeprefix("/usr"): each.stem for each in lists for line in each.read_text().splitlines()}

    @cached_property
    def _works(self) -> dict[str, Work]:
        return {}

    def work_of(self, file: Path) -> Work | None:
        if not file.is_relative_to(self.root):
            return None
        package = self._owners.get(f"/{file.relative_to(self.root)}".removeprefix("/usr"))
        if package is not None and package not in self._works:
            self._works[package] = self._describe(package)
        return None if package is None else self._works[package]

    def _describe(self, package: str) -> Work:
        name, version = self.query("--show", "--showformat=${source:Package} ${source:Version}", package).split()
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
        notice = self.root / "usr/share/doc" / package.partition(":")[0] / "copyright"
        text = notice.read_text(errors="replace") if notice.is_file() else ""
        # Debian's notices only point to the texts of common licences.
        common = {self.root / f"usr/share/{each}" for each in re.findall(r"common-licenses/[\w.+-]*\w", text)}
        licences = (notice, *sorted(each for each in common if each.is_file()))
        source = f"the source package {name}, version {version}, of {system}: `apt-get source {name}={version}`"
        return Work(name, version, source, licences)


@dataclass
class Conda:
    """The packages of a conda environment. Their licences are only in the cache that it was installed from."""

    prefix: Path

    @cached_property
    def _records(self) -> dict[Path, tuple[str, str, Path]]:
        records = (json.loads(each.read_text()) for each in self.prefix.glob("conda-meta/*.json"))
        return {
            self.prefix / file: (record["name"], record["version"], Path(record["extracted_package_dir"]))
            for record in records
            for file in record["files"]
        }

    def work_of(self, file: Path) -> Work | None:
        if file not in self._records:
            return None
        name, version, unpacked = self._records[file]
        if not (unpacked / "info/about.json").is_file():
            raise BundleError(f"the licence of {file} is gone from {unpacked}; install {name} again")
        about = json.loads((unpacked / "info/about.json").read_text())
        source = f"{about['dev_url']}, as built by {about['extra']['remote_url']} at {about['extra']['sha']}"
        licences = sorted(each for each in (unpacked / "info/licenses").rglob("*") if each.is_file())
        return Work(name, version, source, tuple(licences))


@dataclass
class PythonHeaders:
    """Those of a Python, and of this one's pybind11."""

    program: str

    @cached_property
    def facts(self) -> dict[str, str]:
        """Its version, and its folders by sysconfig's names."""
        code = "import json, platform, sysconfig\n"
        code += "print(json.dumps(dict(sysconfig.get_paths(), version=platform.python_version())))"
        return dict(json.loads(subprocess.check_output([self.program, "-c", code])))

    def work_of(self, file: Path) -> Work | None:
        if file.is_relative_to(Path(self.facts["include"]).resolve()):
            licence = Path(self.facts["stdlib"]) / "LICENSE.txt"
            return Work("Python", self.facts["version"], "https://github.com/python/cpython", (licence,))
        pybind11 = importlib.metadata.distribution("pybind11")
        if not file.is_relative_to(Path(str(pybind11.locate_file("pybind11"))).resolve()):
            return None
        licences = tuple(Path(each.locate()) for each in pybind11.files or () if each.name.startswith("LICENSE"))
        return Work("pybind11", pybind11.version, "https://github.com/pybind/pybind11", licences)


def works_of(files: Iterable[Path], origins: Sequence[Origin]) -> set[Work]:
    works = set()
    for file in files:
        work = next(filter(None, (origin.work_of(file) for origin in origins)), None)
        if work is None or not work.licences or not all(licence.is_file() for licence in work.licences):
            raise BundleError(f"{file} would go into the package, but no licence is known for it")
        works.add(work)
    return works


def notices(works: Iterable[Work]) -> str:
    """A list of the works, and then each licence text once."""
    numbers: dict[str, int] = {}
    entries: dict[str, set[int]] = {}
    for work in sorted(works, key=lambda work: (work.name.lower(), work.licences)):
        texts = (licence.read_text(errors="replace") for licence in work.licences)
        entry = entries.setdefault(f"{work.name} {work.version}\n  Source: {work.source}", set())
        entry.update(numbers.setdefault(text, len(numbers) + 1) for text in texts)
    listed = [f"{title}\n  Licence: text {', '.join(map(str, sorted(each)))}\n" for title, each in entries.items()]
    return "\n".join([PREFACE, *listed, *(f"{'=' * 40} Text {n} {'=' * 40}\n\n{text}" for text, n in numbers.items())])
