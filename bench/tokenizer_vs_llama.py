"""Compares hunch's tokenizer with llama.cpp's: ids, decoded text, roles and the stop set, or speed.

    bench/tokenizer_vs_llama.py PATH/libllama.so model.gguf tekken type-llama --texts 100000
    bench/tokenizer_vs_llama.py PATH/libllama.so model.gguf --time text.txt

A vocabulary is a GGUF file, or the name of a made-up one (tokenizer_cases.py). Without any, all made-up ones are used.
`./dev test` builds hunch's side, and checks it against the digests that --record writes.
"""

import argparse
import hashlib
import json
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from llama_vocabulary import LlamaVocabulary
from tokenizer_cases import MADE_UP, Case, cases, write_made_up

PROBE = Path(__file__).parent.parent / "build/tokenizer_probe"


def hunch_answers(file: Path, texts: list[Case]) -> list[str]:
    records = (struct.pack("<IB", len(text), add + 2 * parse) + text for text, add, parse in texts)
    probe = subprocess.run([PROBE, file], input=b"".join(records), stdout=subprocess.PIPE, check=True)
    return probe.stdout.decode().splitlines()


def llama_answers(library: Path, file: Path, texts: list[Case]) -> list[str]:
    vocabulary = LlamaVocabulary(library, file)
    lines = [" ".join(map(str, ids)) for ids in (vocabulary.roles(), vocabulary.stop_set())]
    for case in texts:
        ids = list(vocabulary.encode(*case))
        lines.append(f"{' '.join(map(str, ids))}|{vocabulary.decode(ids, case.parse_special).hex()}")
    vocabulary.close()
    return lines


def digest(answers: list[str]) -> str:
    return hashlib.sha256("\n".join(answers).encode()).hexdigest()[:16]


def count_differences(file: Path, texts: list[Case], theirs: list[str]) -> int:
    rows = zip(["roles", "stop set", *texts], hunch_answers(file, texts), theirs, strict=True)
    different = [row for row in rows if row[1] != row[2]]
    print(f"{file.stem}: {len(different)} differences in {len(texts)} texts", flush=True)
    for case, ours, other in sorted(different, key=lambda row: len(row[1]))[:3]:
        print(f"  {case!r}\n    hunch     {ours}\n    llama.cpp {other}")
    return len(different)


def print_speeds(library: Path, file: Path, text_file: Path, rounds: int) -> None:
    text = text_file.read_bytes()
    figures = []
    for _ in range(rounds):
        load, encode, count = map(float, subprocess.check_output([PROBE, file, text_file]).split())
        start = time.perf_counter()
        vocabulary = LlamaVocabulary(library, file)
        loaded = time.perf_counter()
        if len(vocabulary.encode(text, False, True)) != count:
            sys.exit(f"{file}: the numbers of ids differ")
        their_encode, their_load = 1000 * (time.perf_counter() - loaded), 1000 * (loaded - start)
        vocabulary.close()
        figures.append([len(text) / 1000 / encode, their_encode / encode, load, load / their_load])
    rate, speed_up, load, share = map(statistics.median, zip(*figures, strict=True))
    print(f"{file.stem}: {rate:.1f} MB/s, {speed_up:.1f}x llama.cpp; loads in {load:.0f} ms, {share:.0%} of its time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path, help="llama.cpp's shared library")
    parser.add_argument("vocabularies", nargs="*", default=MADE_UP)
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--record", type=Path, metavar="FILE", help="write digests of llama.cpp's answers")
    parser.add_argument("--time", type=Path, metavar="TEXT_FILE", help="compare speed on this text")
    parser.add_argument("--rounds", type=int, default=3, help="of --time")
    options = parser.parse_args()

    differences, digests = 0, {}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.vocabularies:
            file = write_made_up(name, Path(folder)) if name in MADE_UP else Path(name)
            if options.time:
                print_speeds(options.library, file, options.time, options.rounds)
                continue
            texts = cases(options.texts, options.seed)
            theirs = llama_answers(options.library, file, texts)
            digests[file.stem] = digest(theirs)
            differences += count_differences(file, texts, theirs)
    if options.record:
        record = {"texts": options.texts, "seed": options.seed, "digests": digests}
        options.record.write_text(json.dumps(record, indent=1) + "\n")
    sys.exit(differences > 0)


if __name__ == "__main__":
    main()
