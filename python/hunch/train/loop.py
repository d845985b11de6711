"""The training loop: steps, validations and checkpoints until the first limit, and then the best drafter's file."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hunch import Error
from hunch.train.batches import Batcher, Shuffle
from hunch.train.cache import FeatureCache
from hunch.train.checkpoint import Checkpoint, Record
from hunch.train.corpus import Text
from hunch.train.export import write_drafter
from hunch.train.loss import confidence_loss, cross_entropy, labels_of, sample_columns
from hunch.train.model import Drafter
from hunch.train.optimizer import Optimizer
from hunch.train.options import Job
from hunch.train.plot import write_plot
from hunch.train.ranks import Ranks
from hunch.train.target import Target
from hunch.train.validation import validate

SECONDS_BETWEEN_CHECKPOINTS = 300

log = logging.getLogger(__name__)


def checkpoint_path(job: Job) -> Path:
    return job.output.with_name(job.output.name + ".checkpoint")


def plot_path(job: Job) -> Path:
    return job.output.with_name(job.output.name + ".png")


@dataclass
class Training:
    job: Job
    ranks: Ranks
    target: Target
    cache: FeatureCache
    texts: list[Text]
    held_out: list[Text]
    drafter: Drafter
    optimizer: Optimizer
    state: Checkpoint  # shares its tensors with the drafter and the optimizer
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self.progress = self.state.progress
        self._network = self.ranks.in_step(self.drafter)
        self._uses_bfloat16 = self.job.precision == "bf16" if self.job.precision else self.ranks.has_bfloat16
        self._batcher = Batcher(self.drafter.design, self.cache, self.drafter.mask_token, self.ranks.device)
        self._shuffle = Shuffle(self.texts, self.job.recipe.batch, self.job.recipe.seed)
        self._steps_in_epoch = self._shuffle.batches_in_epoch / self.ranks.count
        self._steps = math.ceil(self.job.epochs * self._steps_in_epoch) if self.job.steps is None else self.job.steps

    def run(self, wants_to_stop: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether it reached the end. Either way, it writes the best drafter so far."""
        weights = sum(parameter.numel() for parameter in self.drafter.parameters())
        log.info("Fitting %.1fM weights on %d x %s", weights / 1e6, self.ranks.count, self.ranks.device.type)
        began, saved = self.clock() - self.progress.seconds, self.progress.seconds
        stops = False
        while (before := self._share_done()) < 1 and not stops:
            loss = self._step(before)
            # Every process must draw the same conclusions, so they share one clock.
            seconds = self.clock() - began if self.ranks.is_first else 0
            loss, self.progress.seconds, votes = self.ranks.sum([loss / self.ranks.count, seconds, wants_to_stop()])
            if not math.isfinite(loss):
                raise Error("invalid_argument", "training diverged; try --restart with a lower --learning-rate")
            self.progress.step += 1
            self.progress.loss_sum += loss
            if self._share_done() >= 1:
                break
            stops = votes > 0
            validates = int(self._share_done() * self.job.validations) > int(before * self.job.validations)
            if validates:
                self._validate()
            if validates or stops or self.progress.seconds - saved > SECONDS_BETWEEN_CHECKPOINTS:
                saved = self.progress.seconds
                if self.ranks.is_first:
                    self.state.save(checkpoint_path(self.job))
        if not stops:
            self._validate()
        if self.ranks.is_first:
            self._finish(stops)
        return not stops

    def _share_done(self) -> float:
        """The learning rate follows this, and so falls to its end at whichever limit comes first."""
        by_time = self.progress.seconds / (60 * self.job.minutes) if self.job.minutes else 0
        return max(self.progress.step / self._steps if self._steps else 1, by_time)

    def _step(self, share_done: float) -> float:
        recipe, drafter = self.job.recipe, self.drafter
        # All chance comes from the batch's index, so a resumed run repeats an unbroken one.
        index = self.progress.step * self.ranks.count + self.ranks.rank
        random = np.random.default_rng([recipe.seed, index, 1])
        torch.manual_seed(int(random.integers(1 << 62)))
        if drafter.design.causal:
            batch = self._batcher.cut_blocks(self._shuffle[index], recipe.row_decay, random)
            row_weights = torch.ones_like(batch.depths)
        else:
            batch = self._batcher.whole_blocks(self._shuffle[index])
            row_weights = recipe.row_decay**batch.depths
        labels = labels_of(batch, drafter, recipe, row_weights)
        sample, labels = sample_columns(labels, len(drafter.draft_tokens), recipe.scored_tokens, random)
        precision = torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self._uses_bfloat16)
        with precision:
            guesses = self._network(batch, sample.columns)
        loss = cross_entropy(guesses.logits, labels, sample.stands_for) / labels.weights.sum().clamp(min=1e-9)
        # The weight only keeps this gradient from deciding the clipping: Adam undoes it.
        torch.autograd.backward(loss + 0.01 * confidence_loss(guesses, drafter.draft_tokens[sample.columns], batch))
        with precision:
            self.optimizer.step(self.progress.step, share_done)
        return loss.item()

    def _validate(self) -> None:
        progress = self.progress
        score = validate(self.drafter, self._batcher, self.held_out, self.job.recipe, self.ranks)
        if steps := progress.step - (progress.history[-1].step if progress.history else 0):
            progress.history.append(Record(progress.step, progress.loss_sum / steps, score))
            progress.loss_sum = 0
            log.info(
                "Step %d, epoch %.1f, %.1f min: loss %.3f; held out %.3f, first guess right %.1f%%, %.3f tokens a pass",
                *(progress.step, progress.step / self._steps_in_epoch, progress.seconds / 60),
                *(progress.history[-1].training_loss, score.loss, 100 * score.first_right, score.tokens_a_pass),
            )
            if self.ranks.is_first:
                write_plot(plot_path(self.job), progress.history)
        if progress.best is None or score.tokens_a_pass >= progress.best.tokens_a_pass:
            progress.best = score
            progress.best_weights = {name: each.to("cpu", copy=True) for name, each in self.state.weights.items()}

    def _finish(self, is_stopped: bool) -> None:
        if best := self.progress.best:
            self.drafter.load_state_dict(self.progress.best_weights)
            write_drafter(self.job.output, self.drafter, self.target, self.job.matrix_type)
            log.info("Wrote %s: %.3f tokens a pass as a chain, on held-out text", self.job.output, best.tokens_a_pass)
        if is_stopped:
            log.info("Stopped at step %d. The same command goes on from there.", self.progress.step)
        else:
            checkpoint_path(self.job).unlink(missing_ok=True)
