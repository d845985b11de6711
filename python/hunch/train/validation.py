"""Loss and acceptance on the held-out texts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hunch.train.batches import Batcher, pieces_of
from hunch.train.corpus import Text
from hunch.train.loss import cross_entropy, labels_of
from hunch.train.model import Drafter
from hunch.train.options import Recipe
from hunch.train.ranks import Ranks


class Score(NamedTuple):
    loss: float
    first_right: float  # the share of anchors at which the first guess is right
    tokens_a_pass: float  # of a greedy chain


def accepted_lengths(is_right: Tensor, depths: Tensor) -> list[int]:
    """For each block, how many guesses come before the first wrong one."""
    lengths: list[int] = []
    for right, depth in zip(is_right.tolist(), depths.tolist(), strict=True):
        if depth == 0:
            lengths.append(0)
        if right and lengths[-1] == depth:
            lengths[-1] += 1
    return lengths


def count_passes(accepted: Sequence[int]) -> int:
    """Walks a text as decoding does: each pass moves the anchor over the accepted guesses and one token more."""
    anchor = passes = 0
    while anchor < len(accepted):
        anchor += accepted[anchor] + 1
        passes += 1
    return passes


@torch.no_grad()
def validate(drafter: Drafter, batcher: Batcher, texts: Sequence[Text], recipe: Recipe, ranks: Ranks) -> Score:
    """A guess is right if it is the teacher's likeliest token, which in a greedy corpus is the text's own."""
    drafter.eval()
    loss = weight = 0.0
    anchors = first_right = passes = 0
    for text in ranks.share(texts):
        accepted = []
        for piece in pieces_of([text]):
            batch = batcher.whole_blocks([piece])
            logits = drafter(batch).logits
            labels = labels_of(batch, drafter, recipe, recipe.row_decay**batch.depths)
            loss += float(cross_entropy(logits, labels))
            weight += float(labels.weights.sum())
            accepted += accepted_lengths(drafter.draft_tokens[logits.argmax(1)] == batch.top_ids[:, 0], batch.depths)
        anchors += len(accepted)
        first_right += sum(length > 0 for length in accepted)
        passes += count_passes(accepted)
    drafter.train()
    totals = ranks.sum([loss, weight, first_right, anchors, passes])
    return Score(totals[0] / max(totals[1], 1e-9), totals[2] / totals[3], totals[3] / totals[4])
