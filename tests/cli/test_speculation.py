"""The flags around speculation, on small random models."""

import os
import subprocess

import pytest
from conftest import HUNCH, hunch, replies

GREEDY = ("hello", "--temp", 0, "-n", 60, "--seed", 1)


def test_a_named_draft_model_is_used_and_changes_nothing(tiny):
    [plain] = replies(tiny, *GREEDY, "--drafters", "none")
    [drafted] = replies(tiny, *GREEDY, "-md", tiny, "--drafters", "model", "--tree-size", 4, "--draft-passes", 3)
    assert drafted["ids"] == plain["ids"]
    assert drafted["timings"]["drafters"]["model"]["draft_n_accepted"] == drafted["timings"]["draft_n_accepted"] > 0
    assert plain["timings"]["speculation_off"] == "speculation is turned off"


def test_a_draft_model_of_another_vocabulary_guesses_by_bytes(smol, tmp_path):
    # The same model with two tokens renamed has another vocabulary, but still knows what the model will say.
    assert hunch("convert", smol, "-o", tmp_path / "m.gguf").returncode == 0
    data = (tmp_path / "m.gguf").read_bytes()
    a, b = (b"\x01\0\0\0\0\0\0\0" + letter for letter in (b"^", b"_"))
    assert data.count(a + b) == 1
    (tmp_path / "m.gguf").write_bytes(data.replace(a + b, b + a))
    flags = ("Write a Python function that adds 125 to a number.", "--temp", 0, "-n", 60)
    [plain] = replies(smol, *flags, "--drafters", "none")
    pins = ("--drafters", "model", "--tree-size", 8, "--draft-passes", 3)
    [drafted] = replies(smol, *flags, "-md", tmp_path / "m.gguf", *pins)
    assert drafted["ids"] == plain["ids"]
    assert len(plain["ids"]) > 3 * drafted["timings"]["passes"]


def test_a_prediction_is_copied_and_shown(smol, tmp_path):
    flags = ("Name three rivers.", "--temp", 0, "-n", 30, "--drafters", "prediction", "--tree-size", 6)
    [first] = replies(smol, *flags)
    (tmp_path / "old.txt").write_text(first["text"])
    [second] = replies(smol, *flags, "--prediction", tmp_path / "old.txt")
    assert second["ids"] == first["ids"]
    assert second["timings"]["passes"] < first["timings"]["passes"] / 2

    shown = hunch("run", "-m", smol, *flags, "--prediction", tmp_path / "old.txt", "--show-drafts")
    assert shown.stdout.count("[p:") == second["timings"]["draft_n_accepted"] + 1  # and one in the legend
    assert "x plain; guessed by prediction" in shown.stderr


def test_verbose_prints_the_ngram_table(tiny):
    assert "ngram: n 6, slots 4194304, bytes 29360128, used " in hunch("run", "-m", tiny, *GREEDY, "-v").stderr


def test_tuning_is_saved_and_survives_damage_and_concurrent_writers(tiny, tmp_path):
    env = os.environ | {"HUNCH_CACHE": str(tmp_path)}
    expected = replies(tiny, *GREEDY, "--cold", env=env)[0]["ids"]
    assert list(tmp_path.iterdir()) == []

    command = [HUNCH, "run", "-m", tiny, "hi", "-n", "20"]
    writers = [subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    [saved] = (tmp_path / "tuning").iterdir()
    good = saved.read_bytes()
    assert good.startswith(b"hunch tuning 1\n")
    for damaged in (good, good[:100], good[:50] + b"\xff" * 50 + good[100:], b"hunch tuning 2\n"):
        saved.write_bytes(damaged)
        assert replies(tiny, *GREEDY, env=env)[0]["ids"] == expected
        assert len(saved.read_bytes()) == len(good)


@pytest.mark.parametrize("drafter", ["ngram", "recycle"])
def test_tables_are_kept_only_on_request(tiny, tmp_path, drafter):
    def passes(*flags):
        return replies(tiny, *GREEDY, "--drafters", drafter, "--tree-size", 8, "--cold", *flags)[0]["timings"]["passes"]

    first = passes("--draft-tables", tmp_path / "t")
    assert passes() == first
    replies(tiny, "other", "-n", 2, "--drafters", "suffix", "--draft-tables", tmp_path / "t")
    assert passes("--draft-tables", tmp_path / "t") < first


def test_a_foreign_tables_file_is_refused_and_kept(tiny, tmp_path):
    (tmp_path / "notes").write_text("my notes")
    result = hunch("run", "-m", tiny, "hi", "--draft-tables", tmp_path / "notes")
    assert (result.returncode, (tmp_path / "notes").read_text()) == (4, "my notes")
    assert "is not a hunch draft-tables file" in result.stderr
