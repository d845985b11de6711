"""From a job to a run that is ready: the corpus, its features, and a new or a resumed drafter."""

import hashlib
import logging
import os
import tempfile
from dataclasses import asdict

import torch

from hunch import Error, Model, cache_folder
from hunch.train.cache import FeatureCache
from hunch.train.checkpoint import Checkpoint, Progress, load_checkpoint, unusable
from hunch.train.corpus import count_anchors, read_corpus, split
from hunch.train.loop import Training, checkpoint_path
from hunch.train.model import Drafter
from hunch.train.optimizer import Optimizer
from hunch.train.options import Design, Job
from hunch.train.ranks import Ranks
from hunch.train.start import new_drafter
from hunch.train.target import Target

MODEL_DIGEST = "the model's digest"

log = logging.getLogger(__name__)


def prepare(job: Job, ranks: Ranks) -> Training:
    threads = job.threads or (max((os.cpu_count() or 1) // ranks.on_this_machine, 1) if ranks.count > 1 else 0)
    if threads:
        torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Sharp attention makes many, and a CPU is slow at them.
    model = Model(job.model)
    design = job.design.fitted_to(model)
    if model.layers - 1 in design.taps:
        log.warning("Warning: llama.cpp cannot run a drafter that taps the last layer.")
    if ranks.is_first:
        _check_output(job, model)

    texts = read_corpus(job.corpus, model)
    digest = hashlib.sha256("".join(text.digest for text in texts).encode()).hexdigest()
    if ranks.sum([ranks.of_first(digest.encode()) != digest.encode()])[0]:
        raise Error("invalid_argument", f"the processes read different corpora; is {job.corpus} still being written?")
    training, held_out = split(texts)
    for name, some in (("Training on", training), ("Holding out", held_out)):
        log.info("%s %d answers with %d tokens", name, len(some), count_anchors(some) + len(some))

    target = Target(model)
    cache = FeatureCache(job.features or cache_folder() / "features", model, design.taps)
    if target.is_converted:
        cache.take_over_equal_folder(texts, threads)
    settings = asdict(design) | asdict(job.recipe)
    earlier = None if job.restart else load_checkpoint(checkpoint_path(job), settings, ranks)
    settings[MODEL_DIGEST] = cache.model_digest
    if earlier is not None and (before := earlier.settings.get(MODEL_DIGEST)) != cache.model_digest:
        _check_other_digest(before, earlier.corpus == digest, job, target, cache)
    cache.fill(ranks.share(texts), threads)
    ranks.sum([0])
    cache.fill(texts, threads)  # finds nothing to do, unless machines have caches of their own

    if earlier is None:
        drafter = new_drafter(design, job.recipe, target, cache, training).to(ranks.device)
        optimizer, progress = Optimizer(drafter, job.recipe), Progress()
    else:
        drafter, optimizer = _restore(earlier, job, design, target, ranks)
        progress = earlier.progress
        log.info("Resuming at step %d", progress.step)
        if earlier.corpus != digest:
            log.warning("The corpus has changed, so earlier scores no longer count.")
            progress.best, progress.best_weights = None, {}
    state = Checkpoint(settings, digest, drafter.mask_token, drafter.state_dict(), optimizer.state, progress)
    return Training(job, ranks, target, cache, training, held_out, drafter, optimizer, state)


def _check_other_digest(before: object, has_same_corpus: bool, job: Job, target: Target, cache: FeatureCache) -> None:
    """If the features that could tell are gone, the corpus vouches for a model that was converted again."""
    has_features = cache.folder.with_name(cache.folder.name.replace(cache.model_digest, str(before))).exists()
    if has_features or not target.is_converted or not has_same_corpus:
        raise unusable(
            checkpoint_path(job), f"is from a run in which {MODEL_DIGEST} was {before}, not {cache.model_digest}"
        )
    log.warning("The model's file is not that of the earlier run; taking it for the same model, converted again.")


def _check_output(job: Job, model: Model) -> None:
    """Before the work, and not after it."""
    if job.output.is_dir() or (job.output.exists() and job.output.samefile(model.path)):
        raise Error("invalid_argument", f"{job.output} is a folder or the model itself, and cannot be the output")
    try:
        tempfile.TemporaryFile(dir=job.output.parent).close()
    except OSError as fault:
        raise Error("io", f"cannot write in {job.output.parent}: {fault.strerror}") from None


def _restore(earlier: Checkpoint, job: Job, design: Design, target: Target, ranks: Ranks) -> tuple[Drafter, Optimizer]:
    try:
        drafter = Drafter(design, target, earlier.weights["draft_tokens"], earlier.mask_token, job.recipe.dropout)
        if earlier.progress.best:
            drafter.load_state_dict(earlier.progress.best_weights)  # only to check them
        drafter.load_state_dict(earlier.weights)
        optimizer = Optimizer(drafter.to(ranks.device), job.recipe)
        for name, tensor in optimizer.state.items():
            tensor.copy_(earlier.optimizer[name])
    except (KeyError, IndexError, RuntimeError, TypeError) as fault:
        raise unusable(checkpoint_path(job)) from fault
    return drafter, optimizer
