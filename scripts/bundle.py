"""Copies ELF files with the libraries that they need, so that they run where there are only the C and C++ runtimes.

Nothing that is bundled is run, so the files may be for another processor.
"""

import hashlib
import os
import re
import shutil
import struct
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from elftools.elf.sections import SymbolTableSection

RUNTIME = re.compile(r"(lib(c|m|dl|pthread|rt|resolv|util|stdc\+\+|gcc_s)|ld-linux[\w-]*)\.so\.\d+")
# The newest symbol versions of Ubuntu 22.04, and of manylinux_2_35.
UBUNTU_22_04 = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)}
# GPU drivers use these too. A program's libraries come first in every search for a symbol, whatever their files are
# called, so a driver would get ours. Their symbols are therefore renamed.
SHARED_WITH_DRIVERS = re.compile(r"lib(z|zstd|edit|tinfo|ffi)\.so.*")
# The system's Vulkan loader knows the system's drivers best. So ours keeps its name, in a folder of its own, and is
# passed over once the system's is loaded.
FALLBACKS = {"libvulkan.so.1"}
# The settings in Debian's and Ubuntu's folder are for the system's OpenSSL, and may name providers that ours lacks.
OPENSSL_FOLDER, NO_FOLDER = b"/usr/lib/ssl", b"/nonexistent"
# GCC 14 calls this where earlier ones call std::terminate, which does the same but for naming the exception. It is all
# that conda-forge's llama.cpp needs of a newer C++ runtime.
NEW_TERMINATE, NEW_TERMINATE_VERSION = "__cxa_call_terminate", "CXXABI_1.3.15"
OLD_TERMINATE, OLD_TERMINATE_VERSION = "_ZSt9terminatev", "GLIBCXX_3.4"


class BundleError(Exception):
    """What keeps a package from being made, in words for the user."""


@dataclass(frozen=True)
class Elf:
    machine: str
    needed: tuple[str, ...]
    runpath: str
    versions: frozenset[str]  # that it needs of the runtimes, such as GLIBC_2.34


def read_elf(path: Path) -> Elf:
    needed, runpath, versions = [], "", set[str]()
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        for section in elf.iter_sections():
            if isinstance(section, DynamicSection):
                for tag in map(vars, section.iter_tags()):
                    needed += [tag["needed"]] if "needed" in tag else []
                    runpath = tag.get("runpath", tag.get("rpath", runpath))
            elif isinstance(section, GNUVerNeedSection):
                for library, entries in section.iter_versions():
                    if RUNTIME.fullmatch(str(library.name)):
                        versions.update(str(entry.name) for entry in entries)
        return Elf(elf["e_machine"], tuple(needed), runpath, frozenset(versions))


@cache
def exported_symbols(path: Path) -> list[str]:
    with path.open("rb") as stream:
        table = ELFFile(stream).get_section_by_name(".dynsym")
        assert isinstance(table, SymbolTableSection)
        defined = (symbol for symbol in table.iter_symbols() if symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS"))
        return sorted({symbol.name for symbol in defined if symbol.name})


def expect_old_enough(path: Path, versions: Set[str], limits: Mapping[str, tuple[int, ...]]) -> None:
    for version in sorted(versions):
        family, _, number = version.partition("_")
        is_number = re.fullmatch(r"\d+(\.\d+)*", number)  # unlike GLIBC_PRIVATE and GLIBC_ABI_DT_RELR
        if not is_number or tuple(map(int, number.split("."))) > limits.get(family, ()):
            newest = ", ".join(f"{name}_{'.'.join(map(str, limit))}" for name, limit in limits.items())
            raise BundleError(
                f"{path} needs {version}, but a portable package may need at most {newest}. "
                "This system is too new to make one: use Debian 12"
            )


def patchelf(*arguments: str | Path) -> None:
    subprocess.run([Path(sysconfig.get_path("scripts")) / "patchelf", *arguments], check=True)


def rename_symbols(target: Path, names: Mapping[str, str]) -> None:
    with tempfile.NamedTemporaryFile("w") as listed:
        listed.writelines(f"{old} {new}\n" for old, new in names.items())
        listed.flush()
        patchelf("--rename-dynamic-symbols", listed.name, target)


def backdate_terminate(target: Path) -> bool:
    """Has the file call the old function, if it needs the new one's version for nothing else. Returns whether so."""
    with target.open("r+b") as stream:
        elf = ELFFile(stream)
        needs, table, numbers = map(elf.get_section_by_name, (".gnu.version_r", ".dynsym", ".gnu.version"))
        assert isinstance(needs, GNUVerNeedSection) and isinstance(table, SymbolTableSection) and numbers is not None
        versions = {each.name: each for _, entries in needs.iter_versions() for each in entries}
        new, old = versions[NEW_TERMINATE_VERSION], versions.get(OLD_TERMINATE_VERSION)
        symbols = zip(table.iter_symbols(), struct.iter_unpack("<H", numbers.data()), strict=True)
        if old is None or {each.name for each, (number,) in symbols if number == new["vna_other"]} != {NEW_TERMINATE}:
            return False
        # The version keeps its number in this file, and gets the old one's name.
        before, after = (
            struct.pack("<IHHI", each["vna_hash"], new["vna_flags"], new["vna_other"], each["vna_name"])
            for each in (new, old)
        )
        section = needs.data().replace(before, after)
        stream.seek(needs["sh_offset"])
        stream.write(section)
    rename_symbols(target, {NEW_TERMINATE: OLD_TERMINATE})
    return True


@dataclass
class Bundle:
    """Gives each library a name of its own, so that it is never mistaken for another copy in the same process."""

    folder: Path  # for the libraries
    search: Sequence[Path]  # the folders that they come from, such as a sysroot's; a file's own RPATH is ignored
    chosen: Mapping[str, Path] = field(default_factory=dict)  # by soname, in place of a search
    limits: Mapping[str, tuple[int, ...]] | None = field(default_factory=UBUNTU_22_04.copy)
    strip: str = "strip"  # for the files' processor
    libraries: dict[str, tuple[Path, Path]] = field(default_factory=dict, init=False)  # by soname: source and copy

    def add(
        self,
        source: Path,
        target: Path,
        *,
        without: Sequence[str] = (),
        also: Sequence[str] = (),
        beside: Sequence[str] = (),
    ) -> None:
        """Copies a program or a module. It no longer needs the libraries `without`, and newly needs the libraries
        `also`, and the files `beside` the target."""
        elf = read_elf(source)
        if self.limits is not None:
            expect_old_enough(source, elf.versions - {NEW_TERMINATE_VERSION}, self.limits)
        needed = [name for name in (*elf.needed, *also) if name not in without and not RUNTIME.fullmatch(name)]
        copies = {name: self._library(name, source, elf.machine) for name in needed}
        copies |= {name: target.with_name(name) for name in beside}

        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        target.chmod(0o755)
        subprocess.run([self.strip, "--strip-unneeded", target], check=True)  # first: it can damage a patched file
        if self.limits is not None and NEW_TERMINATE_VERSION in elf.versions and not backdate_terminate(target):
            expect_old_enough(source, elf.versions, self.limits)
        if without:
            patchelf(*(word for name in without for word in ("--remove-needed", name)), target)
        edits: list[str] = []
        for name, copy in copies.items():
            edits += ["--add-needed", copy.name] if name not in elf.needed else ["--replace-needed", name, copy.name]
        if edits:
            patchelf(*edits, target)
        folders = sorted({os.path.relpath(copy.parent, target.parent) for copy in copies.values()})
        if folders or elf.runpath:
            patchelf("--set-rpath", ":".join(f"$ORIGIN/{folder}" for folder in folders or ["."]), target)
        owners = [name for name, (_, copy) in self.libraries.items() if name in copies or copy == target]
        self._rename_symbols(target, [name for name in owners if SHARED_WITH_DRIVERS.fullmatch(name)])

    def _library(self, name: str, user: Path, machine: str) -> Path:
        if name not in self.libraries:
            source = self._find(name, user, machine)
            # Not auditwheel's own scheme: another wheel's copy of the same file would lack the changes made here.
            mark = "-hunch" + hashlib.sha256(source.read_bytes()).hexdigest()[:8]
            copy = self.folder / (f"fallback/{name}" if name in FALLBACKS else name.replace(".so", f"{mark}.so", 1))
            self.libraries[name] = source, copy
            self.add(source, copy)
            patchelf("--set-soname", copy.name, copy)
            if name.startswith("libcrypto."):
                copy.write_bytes(copy.read_bytes().replace(OPENSSL_FOLDER, NO_FOLDER))
        return self.libraries[name][1]

    def _find(self, name: str, user: Path, machine: str) -> Path:
        for path in [self.chosen[name]] if name in self.chosen else [folder / name for folder in self.search]:
            if path.is_file() and read_elf(path).machine == machine:
                return path.resolve()
        raise BundleError(f"{user} needs {name}, which is not in {' or '.join(map(str, self.search))}")

    def _rename_symbols(self, target: Path, owners: Sequence[str]) -> None:
        symbols = [symbol for name in owners for symbol in exported_symbols(self.libraries[name][0])]
        if symbols:
            rename_symbols(target, {symbol: f"hunch_{symbol}" for symbol in symbols})
