import itertools
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

import hunch
from hunch.train import loop
from hunch.train.__main__ import main
from hunch.train.batches import Batcher
from hunch.train.export import write_drafter
from hunch.train.loop import checkpoint_path, plot_path
from hunch.train.validation import Score, validate

from ..support import ENDLESS, fails
from .support import PROMPTS, arguments, prepared, tokens_a_pass

pytestmark = pytest.mark.long

# A random model's text has no rule to learn, so these drafters learn their corpus by heart. A token occurs in it with
# several successors, and only the features tell which: with a wrong tap or row, acceptance falls far below the floor.
KINDS = {"dspark": ("--vocabulary 240", 4.3), "dflash": ("--markov-rank 0 --no-causal", 3.4)}
BY_HEART = "--steps 100 --row-decay 0.8 --hard-share 0.9 --dropout 0"


@pytest.fixture(scope="module", params=KINDS)
def trained(request, model, corpus, tmp_path_factory):
    flags, floor = KINDS[request.param]
    run = prepared(model, corpus, tmp_path_factory.mktemp("trained") / "d.gguf", f"{BY_HEART} {flags}")
    assert run.run()
    return run, floor


def after(steps):
    calls = itertools.count(1)
    return lambda: next(calls) >= steps


def test_acceptance_in_the_engine_reaches_a_floor(model, trained):
    run, floor = trained
    chain = tokens_a_pass(model, run.job.output, run.texts)
    assert chain > floor
    assert tokens_a_pass(model, run.job.output, run.texts, hunch.PlainTree()) >= chain

    batcher = Batcher(run.drafter.design, run.cache, run.drafter.mask_token, run.ranks.device)
    simulated = validate(run.drafter, batcher, run.texts, run.job.recipe, run.ranks).tokens_a_pass
    assert simulated == pytest.approx(chain, rel=0.05)  # Rounding to Q8_0 turns a few near ties.


def test_an_off_by_one_misses_the_floor(model, trained, tmp_path, monkeypatch):
    run, floor = trained
    design = run.drafter.design
    slips = [replace(design, taps=tuple(tap + 1 for tap in design.taps))]
    if design.markov_rank:  # Only then does the file say which row comes first.
        slips.append(replace(design, sample_from_anchor=False))
    for slip in slips:
        monkeypatch.setattr(run.drafter, "design", slip)
        write_drafter(tmp_path / "d.gguf", run.drafter, run.target)
        assert tokens_a_pass(model, tmp_path / "d.gguf", run.texts) < 0.8 * floor


def test_bfloat16_learns_as_float32_does(model, corpus, tmp_path):
    def loss(flags):
        run = prepared(model, corpus, tmp_path / "d.gguf", f"--dropout 0 {flags}")
        run.run()
        batcher = Batcher(run.drafter.design, run.cache, run.drafter.mask_token, run.ranks.device)
        return validate(run.drafter, batcher, run.texts, run.job.recipe, run.ranks).loss

    at_start, exact, rounded = loss("--steps 0"), loss("--steps 10"), loss("--steps 10 --precision bf16")
    assert 0 < abs(rounded - exact) < 0.05 * (at_start - exact)


def test_a_finished_run_leaves_the_drafter_and_a_plot(trained):
    job = trained[0].job
    assert sorted(job.output.parent.iterdir()) == [job.output, plot_path(job)]
    assert plot_path(job).read_bytes().startswith(b"\x89PNG")


def expect_plain_output(model, drafter):
    plain = hunch.Engine(model, drafters=[], threads=1)
    for options in ({"plain_tree": hunch.PlainTree()}, {"tree_size": 6, "draft_passes": 1}):
        engine = hunch.Engine(model, draft=drafter, threads=1, **options)
        for prompt, temperature in itertools.product([PROMPTS[0], "unseen"], [0, 0.9]):
            request = {"max_tokens": 70, "seed": 5, "temperature": temperature, "log_probs": True, **ENDLESS}
            expected, reply = plain.generate(prompt, **request), engine.generate(prompt, **request)
            assert (reply.tokens, reply.log_probs) == (expected.tokens, expected.log_probs)
            assert reply.timings.draft_n > 0


def test_a_trained_drafter_changes_no_output(model, trained):
    expect_plain_output(model, trained[0].job.output)


def test_an_untrained_drafter_changes_no_output(model, corpus, tmp_path):
    run = prepared(model, corpus, tmp_path / "d.gguf", "--steps 0")
    run.run()
    assert tokens_a_pass(model, run.job.output, run.texts) < 1.2
    expect_plain_output(model, run.job.output)


def test_a_resumed_run_writes_the_file_of_an_unbroken_one(model, corpus, tmp_path):
    flags = "--steps 20 --validations 2 --scored-tokens 64 --matrix-type f32"
    unbroken = prepared(model, corpus, tmp_path / "unbroken.gguf", flags)
    unbroken.run()
    for step, wants_to_stop in ((0, after(7)), (7, after(6))):
        run = prepared(model, corpus, tmp_path / "resumed.gguf", flags)
        assert run.progress.step == step
        assert not run.run(wants_to_stop)
    run = prepared(model, corpus, tmp_path / "resumed.gguf", flags)
    assert run.run()
    assert run.progress.history == unbroken.progress.history
    assert run.job.output.read_bytes() == unbroken.job.output.read_bytes()


def test_a_checkpoint_of_other_settings_is_refused(model, corpus, tmp_path):
    prepared(model, corpus, tmp_path / "d.gguf", "--steps 9").run(after(1))
    with fails("bad_file", "block was 4, not 5; --restart"):
        prepared(model, corpus, tmp_path / "d.gguf", "--steps 9 --block 5")
    assert prepared(model, corpus, tmp_path / "d.gguf", "--steps 9 --block 5 --restart").progress.step == 0
    assert prepared(model, corpus, tmp_path / "d.gguf", "--steps 99").progress.step == 1


def test_a_checkpoint_cannot_run_code(model, corpus, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(MakesAFolder(), tmp_path / "d.gguf.checkpoint")
    with fails("bad_file", "damaged"):
        prepared(model, corpus, tmp_path / "d.gguf", "")
    assert not (tmp_path / "made").exists()


def test_the_schedule_fits_the_minutes(model, corpus, tmp_path, monkeypatch):
    run = prepared(model, corpus, tmp_path / "d.gguf", "--epochs 1000 --minutes 1")
    run.clock = itertools.count(step=6).__next__
    shares, step = [], run.optimizer.step
    monkeypatch.setattr(run.optimizer, "step", lambda number, share: shares.append(share) or step(number, share))
    assert run.run()
    assert shares == pytest.approx([tenth / 10 for tenth in range(10)])


def test_the_best_drafter_is_kept_and_not_the_last(model, corpus, tmp_path, monkeypatch):
    scores, weights = iter([1.2, 1.5, 1.3]), []

    def scripted(drafter, *_):
        weights.append(drafter.fc.weight.clone())
        return Score(1, 0, next(scores))

    written = []
    monkeypatch.setattr(loop, "validate", scripted)
    monkeypatch.setattr(loop, "write_drafter", lambda _, drafter, *__: written.append(drafter.fc.weight.clone()))
    prepared(model, corpus, tmp_path / "d.gguf", "--steps 6 --validations 3 --optimizer adamw").run()
    assert [torch.equal(each, *written) for each in weights] == [False, True, False]


def test_faults_become_the_programs_exit_codes(model, corpus, tmp_path, capsys):
    assert main(arguments(model, tmp_path / "missing", tmp_path / "d.gguf", "--device cpu")) == 3
    assert main(arguments(model, corpus, model.path, "--device cpu")) == 2
    assert main(arguments(model, corpus, tmp_path / "missing/d.gguf", "--device cpu")) == 6
    assert "hunch train: cannot write in" in capsys.readouterr().err


def test_ctrl_c_leaves_a_checkpoint(model, corpus, tmp_path, monkeypatch):
    step = loop.Training._step
    monkeypatch.setattr(loop.Training, "_step", lambda *given: signal.raise_signal(signal.SIGINT) or step(*given))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        assert main(arguments(model, corpus, tmp_path / "d.gguf", "--device cpu")) == 130
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    run = prepared(model, corpus, tmp_path / "d.gguf", "")
    assert checkpoint_path(run.job).exists() and run.progress.step == 1


def test_two_processes_average_their_gradients(model, corpus, tmp_path, monkeypatch):
    """They take up a checkpoint, and must end where one process does that takes both of their batches in each step."""
    for name in ("alone", "two"):
        assert not prepared(model, corpus, tmp_path / f"{name}.gguf", "--steps 6").run(after(1))

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command = [*torchrun, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "hunch.train", "--"]
    command += arguments(model, corpus, tmp_path / "two.gguf", "--steps 6 --device cpu")
    environment = os.environ | {"HUNCH_CACHE": str(tmp_path / "cache")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "on 2 x cpu" in result.stderr
    assert result.stderr.count("Computing the features") == 1 and f"of {6 * 49} tokens" in result.stderr  # half

    alone = prepared(model, corpus, tmp_path / "alone.gguf", "--steps 12")
    alone.progress.step, step = 2, alone.optimizer.step

    def after_every_second_batch(number, _):
        if number % 2 == 1:
            for parameter in alone.drafter.parameters():
                parameter.grad /= 2
            step(number // 2, number // 2 / 6)

    monkeypatch.setattr(alone.optimizer, "step", after_every_second_batch)
    alone.run()
    assert (tmp_path / "two.gguf").read_bytes() == alone.job.output.read_bytes()
