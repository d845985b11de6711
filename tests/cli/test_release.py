"""The two promises: programs that follow a release's user docs keep working, and what it stored keeps opening.

tests/release holds what those docs show, and what this version wrote. CONTRIBUTING.md says how to add to it.
"""

import hashlib
import json
import os
import shutil
import struct

import promised
import pytest
import surface
from conftest import ROOT, hunch, replies
from protocols import TEMPLATE
from stages import Stage

RELEASE = ROOT / "tests/release"
SAMPLES = RELEASE / "samples"
MODEL = SAMPLES / "model.gguf"
TEXT = "Sphinx of black quartz, judge my vow. How vexingly quick daft zebras jump!"
DRAFTERS = ("--drafters", "suffix,prediction,ngram,recycle")  # of the stored tuning
GREEDY = ("--raw", "--temp", 0, "-n", 8, "--top-logprobs", 2, "--cold")


def expect_recorded(name, lines, shown=None):
    """`shown` is the part of `lines` that the docs show. A line stays promised even if the docs stop showing it."""
    file = RELEASE / name
    recorded, present = set(file.read_text().splitlines()), set(lines)
    shown = present if shown is None else set(shown)
    assert sorted(recorded - present) == [], "this would break programs that were written for a release"
    if os.environ.get("HUNCH_RECORD"):
        file.write_text("".join(f"{line}\n" for line in sorted(recorded | shown)))
    else:
        assert sorted(shown - recorded) == [], "run this test with HUNCH_RECORD=1 to promise these too"


def test_the_command_line(home):
    folder, env = home
    (folder / ".cache/llama.cpp").mkdir(parents=True)
    shutil.copy(MODEL, folder / ".cache/llama.cpp")
    lines = [*surface.flags(), *surface.variables(), *surface.outputs(MODEL, folder, env)]
    expect_recorded("command-line.txt", lines, promised.command_line(lines))


def test_the_server(scripted):
    """The docs name whole protocols, so every field counts."""
    expect_recorded("server.txt", [*surface.routes(scripted()), *surface.tool_calls(scripted(template=TEMPLATE))])


def test_the_libraries():
    declarations, python = list(surface.declarations()), list(surface.python_names())
    shown = [*surface.cpp_lines(promised.cpp(declarations)), *promised.python(python)]
    expect_recorded("libraries.txt", [*surface.cpp_lines(declarations), *python], shown)


def seeded_digests(name, model):
    for flags in (
        "--temp 0",
        "--seed 1",
        "--seed 2 --temp 1.3 --top-k 0 --top-p 1 --min-p 0",
        "--seed 3 --repeat-penalty 1.2 --frequency-penalty 0.3 --presence-penalty 0.2",
        "--seed 4 -ctk q8_0 -ctv q8_0",
        "--seed 5 -ctk q4_0 -ctv q4_0",
    ):
        (reply,) = replies(model, *flags.split(), "-n", 24, "--top-logprobs", 3, "Name three rivers.")
        bits = b"".join(struct.pack("<if", *pair) for step in reply["top_logprobs"] for pair in step)
        yield f"{name} {flags}: {hashlib.sha256(json.dumps(reply['ids']).encode() + bits).hexdigest()[:16]}"


def test_seeded_replies():
    expect_recorded("seeded.txt", seeded_digests("sample", MODEL))


def test_seeded_replies_of_a_real_model(smol):
    expect_recorded("seeded-smollm2.txt", seeded_digests("135M", smol))


@pytest.fixture
def copy(tmp_path):
    return lambda name: (shutil.copytree if (SAMPLES / name).is_dir() else shutil.copy)(SAMPLES / name, tmp_path / name)


def test_a_stored_cache_folder_gives_its_prefix(copy):
    result = hunch("run", "-m", MODEL, *GREEDY, "--json", "-v", "--cache-dir", copy("cache"), TEXT)
    reply = json.loads(result.stdout)
    assert (reply["timings"]["cache_n"], reply["top_logprobs"]) == (
        64,
        replies(MODEL, *GREEDY, TEXT)[0]["top_logprobs"],
    )


def test_stored_layers_are_not_sent_again(copy):
    with Stage(None, "--layers-dir", copy("layers")) as stage:
        (reply,) = replies(MODEL, *GREEDY, "--stage", stage.join, "--layers", 1, TEXT)
        assert ("Holding" in stage.log(), "Receiving" in stage.log()) == (True, False)
    assert reply["top_logprobs"] == replies(MODEL, *GREEDY, TEXT)[0]["top_logprobs"]


def learned(*flags):
    """The n-gram table's entries after a short prompt."""
    return int(hunch("run", "-m", MODEL, "--raw", "-n", 1, "-v", *flags, "hi").stderr.split("used ")[1].split(",")[0])


def test_stored_draft_tables(copy):
    assert learned("--cache-dir", copy("cache")) > learned() + 50
    assert learned("--draft-tables", copy("tables")) > learned() + 50


def test_stored_tuning(home):
    folder, env = home

    def tuning_after_no_work():
        assert hunch("run", "-m", MODEL, "-n", 0, *DRAFTERS, "hi", env=env).returncode == 0
        (file,) = (folder / ".cache/hunch/tuning").iterdir()  # whose name is the machine's
        return file

    cold = tuning_after_no_work().read_bytes()
    stored = shutil.copy(SAMPLES / "tuning.v1", tuning_after_no_work()).read_bytes()
    saved = tuning_after_no_work().read_bytes()

    def differences(other):
        return sum(a != b for a, b in zip(saved, other, strict=True))

    assert differences(stored) < differences(cold)


def test_a_stored_corpus_is_continued(copy):
    folder = copy("corpus")
    (before,) = [file.read_text() for file in folder.glob("*.jsonl")]
    result = hunch("teach", "-m", MODEL, "-f", SAMPLES / "prompts.txt", "-n", 12, "-o", folder)
    (after,) = [file.read_text() for file in folder.glob("*.jsonl")]
    assert (result.returncode, after.startswith(before), after.count("\n")) == (0, True, before.count("\n") + 1)


def test_a_stored_drafter_guesses():
    line = json.loads(next((SAMPLES / "corpus").glob("*.jsonl")).read_text().splitlines()[1])
    flags = ("--temp", 0, "-n", 12, (SAMPLES / "prompts.txt").read_text().splitlines()[1])
    (reply,) = replies(MODEL, "-md", SAMPLES / "drafter.gguf", "--tree-budget", 4, *flags)
    assert (reply["ids"], reply["timings"]["passes"] < 8) == (line["ids"], True)
