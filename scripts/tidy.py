"""Runs clang-tidy on what changed since it last passed: tidy.py BUILD_FOLDER FILE...

Build first. The build renews an object file whenever its source, headers or flags change, so a file needs no new check
while its stamp is newer than its object. Delete BUILD_FOLDER/tidy to check everything.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = shutil.which("clang-tidy") or "clang-tidy"


def objects_by_source(build: Path) -> dict[Path, Path]:
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        objects[Path(entry["file"]).resolve()] = Path(entry["directory"], words[words.index("-o") + 1])
    return objects


def passes(build: Path, objects: dict[Path, Path], name: str) -> bool:
    source, stamp = Path(name).resolve(), build / "tidy" / f"{name}.seconds"
    if source in objects and stamp.exists():
        inputs = (source, objects[source], ROOT / ".clang-tidy", Path(TIDY))
        if all(each.stat().st_mtime < stamp.stat().st_mtime for each in inputs):
            return True
    start = time.time()
    command = [TIDY, "-p", str(build), "--quiet", "--extra-arg=-Wno-unknown-warning-option", name]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode != 0:
        print(f"{name}:\n{result.stdout}", flush=True)
        return False
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.write_text(f"{time.time() - start:.1f}\n")
    os.utime(stamp, (start, start))  # an edit during the check is still unchecked
    return True


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(partial(passes, folder, objects_by_source(folder)), sys.argv[2:]))
    sys.exit(0 if all(results) else f"clang-tidy objects to {results.count(False)} files")
