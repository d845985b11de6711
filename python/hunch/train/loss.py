"""Cross-entropy against a mix of the teacher's distribution and the actual token.

Its gradient is that of KL against the teacher plus cross-entropy on the token. Tokens that the drafter lacks stay out.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hunch.train.batches import Batch
from hunch.train.model import Drafter, Guesses
from hunch.train.options import Recipe


class Labels(NamedTuple):
    columns: Tensor  # [scored row, k + 1]
    weights: Tensor  # of each; 0 for a token that the drafter lacks


class Sample(NamedTuple):
    """The columns that a step scores, and how many of the draft vocabulary each stands for."""

    columns: Tensor
    stands_for: Tensor


def labels_of(batch: Batch, drafter: Drafter, recipe: Recipe, row_weights: Tensor) -> Labels:
    columns = drafter.columns[torch.cat([batch.top_ids, batch.actual[:, None]], 1)]
    weights = F.pad((1 - recipe.hard_share) * batch.top_probs, (0, 1), value=recipe.hard_share)
    return Labels(columns.clamp(min=0), weights * (columns >= 0) * row_weights[:, None])


def sample_columns(labels: Labels, total: int, wanted: int, random: np.random.Generator) -> tuple[Sample, Labels]:
    """The head would be most of a step's work. So a step scores the tokens that carry most of its labels, and a
    random few of the others that stand for them all. Also returns the labels as columns of the sample."""
    device = labels.columns.device
    if wanted >= total:
        return Sample(torch.arange(total, device=device), torch.ones(total, device=device)), labels
    drawn = wanted // 4
    sure = wanted - drawn
    masses = torch.zeros(total, device=device).index_add(0, labels.columns.flatten(), labels.weights.flatten())
    ranked = masses.argsort(descending=True, stable=True)
    others = torch.from_numpy(sure + random.choice(total - sure, drawn, replace=False)).to(device)
    columns = torch.cat([ranked[:sure], ranked[others]])
    stands_for = F.pad(torch.ones(sure, device=device), (0, drawn), value=(total - sure) / drawn)

    places = torch.zeros(total, dtype=torch.long, device=device)
    places[columns] = torch.arange(wanted, device=device)
    factors = torch.zeros(total, device=device)
    factors[columns] = stands_for
    return Sample(columns, stands_for), Labels(places[labels.columns], labels.weights * factors[labels.columns])


def cross_entropy(logits: Tensor, labels: Labels, stands_for: Tensor | None = None) -> Tensor:
    """Summed over the rows, by their labels' weights."""
    log_total = torch.logsumexp(logits if stands_for is None else logits + stands_for.log(), 1, keepdim=True)
    return (labels.weights * (log_total - logits.gather(1, labels.columns))).sum()


def confidence_loss(guesses: Guesses, tokens: Tensor, batch: Batch) -> Tensor:
    """The confidence head learns whether the best guess, among `tokens`, is the teacher's."""
    if guesses.confidence_logits is None:
        return guesses.logits.new_zeros(())
    is_right = tokens[guesses.logits.argmax(1)] == batch.top_ids[:, 0]
    return F.binary_cross_entropy_with_logits(guesses.confidence_logits, is_right.float())
