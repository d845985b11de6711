"""Runs clang-tidy on what changed since it last passed: tidy.py BUILD_FOLDER FILE...

Build first. Files are checked in the build's batches. A batch that passes leaves a stamp in $HUNCH_DEV_CACHE/tidy,
which spares it the check until its sources, headers or flags change. Delete that folder to check everything.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
STAMPS = Path(os.environ.get("HUNCH_DEV_CACHE", ROOT / ".cache")) / "tidy"
TIDY = shutil.which("clang-tidy") or "clang-tidy"


@dataclass
class Batch:
    sources: list[Path]
    flags: list[str]
    is_unity: bool  # the build compiles the sources through a file of its own
    object_file: Path | None  # none for a file outside the build, whose flags clang-tidy guesses


def batches_of(build: Path, wanted: set[Path]) -> list[Batch]:
    batches = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        is_unity = file.parent.name == "Unity"
        names = re.findall(r'#include "(.+)"', file.read_text()) if is_unity else [file]
        sources = [Path(name).resolve() for name in names]
        if wanted.intersection(sources):
            output = words.index("-o")
            batches.append(Batch(sources, words[1:output], is_unity, Path(entry["directory"], words[output + 1])))
    built = {source for batch in batches for source in batch.sources}
    return batches + [Batch([source], [], False, None) for source in sorted(wanted - built)]


def locate(sources: list[Path], line: int) -> str:
    """The file and line that a line of the joined sources came from."""
    for source in sources:
        length = source.read_text().count("\n")
        if line <= length:
            break
        line -= length
    return f"{source}:{line}"


def complaints(build: Path, batch: Batch, joined: Path) -> str | None:
    command = [TIDY, f"--config-file={CONFIG}", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
    if not batch.is_unity:
        command += ["-p", str(build), str(batch.sources[0])]
    else:
        # Joined as text, since some checks skip included files.
        joined.write_text("".join(source.read_text() for source in batch.sources))
        command += [str(joined), "--", *batch.flags, *{f"-iquote{source.parent}" for source in batch.sources}]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode == 0:
        return None
    return re.sub(rf"{re.escape(str(joined))}:(\d+)", lambda at: locate(batch.sources, int(at[1])), result.stdout)


@cache
def digest_of(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def stamp_of(build: Path, batch: Batch) -> Path | None:
    """Named by all that the check reads, but not by the clone's folder."""
    if batch.object_file is None:
        return None
    command = ["ninja", "-C", str(build), "-t", "deps", str(batch.object_file.relative_to(build))]
    heading, *lines = subprocess.check_output(command, text=True).splitlines()
    if not heading.endswith("(VALID)"):
        return None
    inputs = [build / line.strip() for line in lines if line and "/Unity/" not in line]
    key = hashlib.sha256(" ".join(batch.flags).replace(str(ROOT), "").encode())
    for file in (*inputs, CONFIG, Path(TIDY), Path(__file__)):
        key.update(digest_of(file))
    return STAMPS / key.hexdigest()


def passes(build: Path, batch: Batch) -> bool:
    name = batch.sources[0].relative_to(ROOT)
    stamp = stamp_of(build, batch)
    if stamp and stamp.exists():
        return True
    start = time.time()
    joined = build / "tidy" / f"{name}.joined.cc"
    joined.parent.mkdir(parents=True, exist_ok=True)
    if (text := complaints(build, batch, joined)) is not None:
        print(f"The batch of {name}:\n{text}", flush=True)
        return False
    if stamp:
        STAMPS.mkdir(parents=True, exist_ok=True)
        stamp.write_text(f"{time.time() - start:.1f} s for the batch of {name}\n")
    return True


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    work = batches_of(folder, {Path(name).resolve() for name in sys.argv[2:]})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(partial(passes, folder), work))
    sys.exit(0 if all(results) else f"clang-tidy objects to {results.count(False)} batches")
