"""Who may read what hunch stores, and that it outlasts a new conversion of its model."""

import json
import shutil
import stat

from conftest import ROOT, hunch
from seeded_checkpoint import write_checkpoint
from test_families import CASES, tensors_of

SAMPLES = ROOT / "tests/release/samples"
MODEL = SAMPLES / "model.gguf"


def open_to_others(*paths):
    return [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_draft_tables_are_private_also_when_they_were_not(tmp_path):
    old = shutil.copy(SAMPLES / "tables", tmp_path / "old")
    old.chmod(0o644)
    for file in (tmp_path / "new", old):
        assert hunch("run", "-m", MODEL, "-n", 1, "--draft-tables", file, "secret", umask=0).returncode == 0
        assert open_to_others(file) == []


def test_a_corpus_is_private_also_when_it_was_not(tmp_path):
    old, new = shutil.copytree(SAMPLES / "corpus", tmp_path / "old"), tmp_path / "new"
    for file in old.iterdir():
        file.chmod(0o644)
    for folder in (new, old):
        result = hunch("teach", "-m", MODEL, "-f", SAMPLES / "prompts.txt", "-n", 12, "-o", folder, umask=0)
        assert (result.returncode, open_to_others(*folder.iterdir())) == (0, []), result.stderr
    assert open_to_others(new) == []


def test_a_job_keeps_its_sampling_when_the_models_defaults_change(tmp_path):
    model = write_checkpoint(tmp_path / "model", CASES["qwen3"]["config"], tensors_of(CASES["qwen3"]))
    (tmp_path / "prompts.txt").write_text("one\ntwo\n")
    job = ("teach", "-m", model, "-f", tmp_path / "prompts.txt", "-n", 8, "-o", tmp_path / "corpus")
    assert hunch(*job).returncode == 0
    (shard,) = (tmp_path / "corpus").glob("*.jsonl")
    whole = shard.read_text()
    shard.write_text(whole.splitlines(keepends=True)[0])

    (model / "generation_config.json").write_text(json.dumps({"do_sample": False}))
    assert "differs in the sampling" in hunch(*job, "--top-k", 0).stderr
    result = hunch(*job)
    assert (result.returncode, shard.read_text()) == (0, whole), result.stderr
