"""Lays out many blocks of several texts as the rows of one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hunch.train.cache import FeatureCache, from_bfloat16
from hunch.train.corpus import Text, count_anchors
from hunch.train.options import Design

LONGEST_PIECE = 256  # anchors; a long answer would otherwise fill a batch alone


class Piece(NamedTuple):
    text: Text
    anchors: range


class Rows(NamedTuple):
    """Whole blocks, in the order of their anchors."""

    anchors: Tensor  # the position of each row's anchor
    positions: Tensor


@dataclass
class Batch:
    # For each piece:
    contexts: list[range]  # the positions that have features
    rows: list[Rows]
    # For all pieces in turn:
    features: Tensor  # [context position, taps * width]
    tokens: Tensor  # [row]: the anchor, or the mask
    # For the rows that predict a token of the text:
    scored: Tensor  # their indices
    depths: Tensor  # 0 for the token after the anchor
    previous: Tensor  # the token before the predicted one
    actual: Tensor
    top_ids: Tensor  # [scored row, k]: the teacher's
    top_probs: Tensor


def pieces_of(texts: Sequence[Text]) -> list[Piece]:
    return [
        Piece(text, text.anchors[start : start + LONGEST_PIECE])
        for text in texts
        for start in range(0, len(text.anchors), LONGEST_PIECE)
    ]


class Shuffle:
    """Epoch after epoch of equal batches, each a function of the seed and its index."""

    def __init__(self, texts: Sequence[Text], anchors_in_batch: int, seed: int) -> None:
        self._pieces = pieces_of(texts)
        self._anchors = count_anchors(texts)
        self._seed = seed
        self.batches_in_epoch = math.ceil(self._anchors / anchors_in_batch)
        self._start_epoch(0)

    def __getitem__(self, index: int) -> list[Piece]:
        epoch, place = divmod(index, self.batches_in_epoch)
        if epoch != self._epoch:
            self._start_epoch(epoch)
        begin, end = (each * self._anchors // self.batches_in_epoch for each in (place, place + 1))
        pieces = []
        for turn in range(np.searchsorted(self._starts, begin, "right") - 1, np.searchsorted(self._starts, end)):
            (text, anchors), start = self._pieces[self._order[turn]], int(self._starts[turn])
            pieces.append(Piece(text, anchors[max(begin - start, 0) : end - start]))
        return pieces

    def _start_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        self._order = np.random.default_rng([self._seed, epoch]).permutation(len(self._pieces))
        self._starts = np.cumsum([0] + [len(self._pieces[each].anchors) for each in self._order])


class Batcher:
    def __init__(self, design: Design, cache: FeatureCache, mask_token: int, device: torch.device) -> None:
        self._design = design
        self._cache = cache
        self._mask_token = mask_token
        self._device = device

    def whole_blocks(self, pieces: Sequence[Piece]) -> Batch:
        return self._batch(pieces, [np.full(len(piece.anchors), self._design.block) for piece in pieces])

    def cut_blocks(self, pieces: Sequence[Piece], row_decay: float, random: np.random.Generator) -> Batch:
        """Keeps each further row with the chance `row_decay`, which weights the rows and also spares their work.

        Only in a causal block is a row the same without those after it.
        """
        assert self._design.causal
        if row_decay == 1:
            return self.whole_blocks(pieces)
        lengths = [self._design.first_row + random.geometric(1 - row_decay, len(piece.anchors)) for piece in pieces]
        return self._batch(pieces, [np.minimum(each, self._design.block) for each in lengths])

    def _batch(self, pieces: Sequence[Piece], lengths: Sequence[NDArray[np.int64]]) -> Batch:
        parts = [self._part(piece, each) for piece, each in zip(pieces, lengths, strict=True)]

        def joined(name: str) -> Tensor:
            return torch.cat([getattr(part, name) for part in parts]).to(self._device)

        first_row = 0
        for part in parts:
            part.scored += first_row
            first_row += len(part.tokens)
        names = ("features", "tokens", "scored", "depths", "previous", "actual", "top_ids", "top_probs")
        return Batch([part.contexts[0] for part in parts], [part.rows[0] for part in parts], *map(joined, names))

    def _part(self, piece: Piece, lengths: NDArray[np.int64]) -> Batch:
        design, text, stored = self._design, piece.text, self._cache[piece.text]
        all_slide = all(design.slides(layer) for layer in range(design.layers))
        context = range(max(piece.anchors[0] - design.window + 1, 0) if all_slide else 0, piece.anchors[-1])

        anchors = np.repeat(piece.anchors, lengths)
        offsets = np.arange(len(anchors)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        depths = offsets - design.first_row
        scored = np.flatnonzero((depths >= 0) & (anchors + depths < text.anchors.stop))
        before = (anchors + depths)[scored]  # the position before the predicted token
        return Batch(
            contexts=[context],
            rows=[Rows(torch.from_numpy(anchors), torch.from_numpy(anchors + offsets))],
            features=torch.from_numpy(from_bfloat16(stored.taps[context.start : context.stop])),
            tokens=torch.from_numpy(np.where(offsets == 0, text.tokens[anchors], self._mask_token)).long(),
            scored=torch.from_numpy(scored),
            depths=torch.from_numpy(depths[scored]),
            previous=torch.from_numpy(text.tokens[before]).long(),
            actual=torch.from_numpy(text.tokens[before + 1]).long(),
            top_ids=torch.from_numpy(stored.top_ids[before - text.prompt_length]).long(),
            top_probs=torch.from_numpy(stored.top_probs[before - text.prompt_length]).float(),
        )
