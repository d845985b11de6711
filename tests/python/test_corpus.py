"""The parts of the trainer that need no PyTorch."""

import numpy as np
import pytest

import hunch
from hunch.train.cache import FeatureCache, from_bfloat16, to_bfloat16
from hunch.train.corpus import read_corpus, split
from hunch.train.flags import parse
from hunch.train.options import Job

from .support import corpus_line, fails

GOOD = corpus_line([1, 2], [3, 4, 5])


def read(folder, model, *lines):
    (folder / "a.jsonl").write_bytes("".join(lines).encode("latin-1"))
    return read_corpus(folder, model)


@pytest.mark.parametrize(
    "line, complaint",
    [
        ("{\n", "not JSON"),
        ('"\xff"\n', "not JSON"),
        pytest.param("[" * 100_000 + "\n", "not JSON", id="deep"),
        ("[]\n", "not a JSON object"),
        (corpus_line([1], [2], version=2), '"version" must be 1'),
        (corpus_line([1], [2], index="7"), '"index" must be'),
        (corpus_line([], [2]), '"prompt_ids" is empty'),
        (corpus_line([1], None), '"ids" must be a list'),
        (corpus_line([1], [2.5]), '"ids" must be a list'),
        (corpus_line([True], [2]), '"prompt_ids" must be a list'),
        (corpus_line([1], [258]), '"ids" has an id outside'),
        (corpus_line([-1], [2]), '"prompt_ids" has an id outside'),
        pytest.param(corpus_line([1], [2] * (2**20 + 1)), "longer than the model's context", id="long"),
    ],
)
def test_a_bad_line_is_named(tmp_path, model, line, complaint):
    with fails("bad_file", f"a.jsonl:3: {complaint}"):
        read(tmp_path, model, GOOD, "\n", line, GOOD)


def test_what_cannot_teach_is_left_out(tmp_path, model):
    for name in (".hidden.jsonl", "notes.txt"):
        (tmp_path / name).write_text("junk\n")
    short = [corpus_line([9], [], reason="loop"), corpus_line([9], [8])]
    (text,) = read(tmp_path, model, GOOD, *short, GOOD, corpus_line([6], [7, 8, 9])[:-9])
    assert (text.tokens.tolist(), text.anchors) == ([1, 2, 3, 4, 5], range(2, 4))


def test_a_missing_or_tiny_corpus_is_refused(tmp_path, model):
    for folder in (tmp_path, tmp_path / "missing"):
        with fails("not_found"):
            read_corpus(folder, model)
    with fails("invalid_argument", "two prompts"):
        split(read(tmp_path, model, GOOD, corpus_line([1, 2], [7, 8])))


def test_prompts_are_held_out_whole_and_whatever_the_order(tmp_path, model):
    lines = [corpus_line([prompt], [answer, 0]) for answer in range(3) for prompt in range(100)]
    training, held_out = split(read(tmp_path, model, *lines))
    assert (len(training), len(held_out)) == (285, 15)
    assert not {text.tokens[0] for text in training} & {text.tokens[0] for text in held_out}
    again = split(read(tmp_path, model, *reversed(lines)))[1]
    assert [text.digest for text in again] == [text.digest for text in held_out]


def test_sixteen_bits_hold_huge_features():
    values = np.array([0, 1e-6, -0.3, 1.999, 70_000, -3e9], np.float32)
    assert (np.abs(from_bfloat16(to_bfloat16(values)) - values) <= np.abs(values) / 256).all()


def test_the_cache_holds_the_engines_features_and_computes_only_what_it_lacks(tmp_path, model):
    texts = read(tmp_path, model, *(corpus_line([each, 2, 3], [4, 5, 6]) for each in range(3)))
    cache = FeatureCache(tmp_path / "cache", model, [0, 1])
    cache.fill(texts[:2], threads=1)
    kept, damaged = (cache.folder / text.digest[:2] / text.digest[2:] for text in texts[:2])
    identity = kept.stat().st_ino
    damaged.write_bytes(b"cut")
    cache.fill(texts, threads=1)
    assert kept.stat().st_ino == identity

    for text in texts:
        features = hunch.FeatureReader(model, [0, 1], threads=1).read(text.tokens, top_k=32)
        assert np.array_equal(cache[text].taps, to_bfloat16(features.taps[:5].reshape(5, -1)))
        assert np.array_equal(cache[text].top_ids, features.top_ids[3:5])
        assert np.array_equal(cache[text].top_probs, np.exp(features.top_log_probs[3:5]).astype(np.float16))


def test_other_taps_or_weights_have_another_cache(tmp_path, model):
    data = bytearray(model.path.read_bytes())
    data[-100] ^= 1
    (tmp_path / "tuned.gguf").write_bytes(data)
    keys = [(model, [0]), (model, [1]), (hunch.Model(tmp_path / "tuned.gguf"), [0])]
    assert len({FeatureCache(tmp_path, *key).folder for key in keys}) == 3


def test_flags_default_to_the_jobs_defaults(tmp_path):
    assert parse(["-m", "m", str(tmp_path), "-o", str(tmp_path / "d")]) == Job("m", tmp_path, tmp_path / "d")


@pytest.mark.parametrize("flags", ["--minutes nan", "--minutes inf", "--block 1", "--taps 1,x", "--batch 0"])
def test_a_senseless_number_is_refused(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["corpus", "-o", "d", *flags.split()])
    assert f"{flags.split()[0]}: must be" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--taps 2", "--taps 0,0", "--heads 3 --kv-heads 2", "--window 3", "--full-layers 1"])
def test_a_design_must_fit_its_target(flags, model):
    with fails("invalid_argument"):
        parse(["corpus", "-o", "d", "--markov-rank", "32", *flags.split()]).design.fitted_to(model)


def test_a_corpus_line_works_up_to_its_limit(model, tmp_path):
    def padded(size):
        return GOOD[:-1].ljust(size - 1) + "\n"

    assert len(read(tmp_path, model, padded(64 << 20))) == 1
    with fails("bad_file", "longer than 64 MiB"):
        read(tmp_path, model, padded((64 << 20) + 2))


@pytest.mark.parametrize(
    "flag, edge", [("--layers", 64), ("--heads", 1024), ("--head-size", 256), ("--ffn", 2**22), ("--block", 32)]
)
def test_a_design_is_taken_up_to_its_limit(flag, edge, capsys):
    parse(["corpus", "-o", "d.gguf", flag, str(edge)])
    with pytest.raises(SystemExit, match="2"):
        parse(["corpus", "-o", "d.gguf", flag, str(edge + 1)])
    assert f"to {edge}" in capsys.readouterr().err
