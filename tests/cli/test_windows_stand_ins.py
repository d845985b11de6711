"""What stands in for a library on Windows must give that library's answers, or tokens and logits would differ there."""

import subprocess
from pathlib import Path

TESTS = Path(__file__).parent.parent / "windows"
STAND_INS = TESTS.parent.parent / "cmake/windows"


def output_of(folder, *arguments):
    subprocess.run(["c++", "-std=c++20", "-O1", "-I.", *arguments, "-o", "run"], cwd=folder, check=True)
    return subprocess.check_output([folder / "run"], text=True)


def test_the_tables_answer_as_utf8proc_does_for_every_character(tmp_path):
    headers, library = (
        subprocess.check_output(["pkg-config", flag, "libutf8proc"], text=True).split()
        for flag in ("--cflags", "--libs")
    )
    tables = output_of(tmp_path, STAND_INS / "print_utf8proc_tables.cc", *headers, *library)
    (tmp_path / "utf8proc_tables.h").write_text(tables)
    program = [TESTS / "unicode_digests.cc", *headers]
    expected = output_of(tmp_path, *program, *library)
    assert len(expected.splitlines()) == 18
    assert output_of(tmp_path, *program, STAND_INS / "utf8proc_from_tables.cc") == expected


def test_fmaf_rounds_once(tmp_path):
    program = [TESTS / "fmaf_digest.cc", "-fno-builtin", "-ffp-contract=off"]
    assert output_of(tmp_path, *program, STAND_INS.parents[1] / "src/base/os/windows/rounding.cc") == output_of(
        tmp_path, *program
    )
