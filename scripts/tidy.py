"""Runs clang-tidy on what changed since it last passed: tidy.py BUILD_FOLDER FILE...

Build first. Files are checked in the build's batches. The build renews an object file whenever its sources, headers or
flags change, so a batch needs no new check while its stamp is newer than its object. Delete BUILD_FOLDER/tidy to check
everything.
"""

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
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
TIDY = shutil.which("clang-tidy") or "clang-tidy"


@dataclass
class Batch:
    sources: list[Path]
    unity_flags: list[str] | None  # if the build compiles these through a file of its own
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
            batches.append(
                Batch(sources, words[1:output] if is_unity else None, Path(entry["directory"], words[output + 1]))
            )
    built = {source for batch in batches for source in batch.sources}
    return batches + [Batch([source], None, None) for source in sorted(wanted - built)]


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
    if batch.unity_flags is None:
        command += ["-p", str(build), str(batch.sources[0])]
    else:
        # Joined as text, since some checks skip included files.
        joined.write_text("".join(source.read_text() for source in batch.sources))
        command += [str(joined), "--", *batch.unity_flags, *{f"-iquote{source.parent}" for source in batch.sources}]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode == 0:
        return None
    return re.sub(rf"{re.escape(str(joined))}:(\d+)", lambda at: locate(batch.sources, int(at[1])), result.stdout)


def passes(build: Path, batch: Batch) -> bool:
    name = batch.sources[0].relative_to(ROOT)
    stamp = build / "tidy" / f"{name}.seconds"
    if batch.object_file and stamp.exists():
        inputs = (*batch.sources, batch.object_file, CONFIG, Path(TIDY))
        if all(each.stat().st_mtime < stamp.stat().st_mtime for each in inputs):
            return True
    start = time.time()
    stamp.parent.mkdir(parents=True, exist_ok=True)
    if (text := complaints(build, batch, stamp.with_suffix(".joined.cc"))) is not None:
        print(f"The batch of {name}:\n{text}", flush=True)
        return False
    stamp.write_text(f"{time.time() - start:.1f}\n")
    os.utime(stamp, (start, start))  # an edit during the check is still unchecked
    return True


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    work = batches_of(folder, {Path(name).resolve() for name in sys.argv[2:]})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(partial(passes, folder), work))
    sys.exit(0 if all(results) else f"clang-tidy objects to {results.count(False)} batches")
