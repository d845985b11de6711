from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hunch import _native
from hunch._model import BlockModel, Model, Tokens, token_list


class Features(NamedTuple):
    taps: NDArray[np.float32]  # [token, tap, width]
    top_ids: NDArray[np.int32]  # [token from first_scored on, top_k]: for the token after it, best first
    top_log_probs: NDArray[np.float32]  # of those


class BlockRows(NamedTuple):
    logits: NDArray[np.float32]  # [row, the target's vocabulary]; minus infinity for tokens that the drafter lacks
    confidences: NDArray[np.float32]  # [row]; 1 without a confidence head


def _options(threads: int) -> _native.EngineOptions:
    options = _native.EngineOptions()
    options.threads = threads
    return options


class FeatureReader:
    """Reads texts through a model, with the arithmetic of decoding. Calls from several threads take turns.

    A tap is a layer, counted from 0, whose output is wanted. Taps are in ascending order.
    """

    def __init__(self, model: Model, taps: Sequence[int], *, threads: int = 0) -> None:
        self.model = model
        self.taps = tuple(taps)
        self._native = _native.FeatureReader(model._native, self.taps, _options(threads))

    def read(self, tokens: Tokens, *, top_k: int = 0, first_scored: int = 0) -> Features:
        taps, ids, log_probs = self._native.read(token_list(tokens), top_k, first_scored)
        scored = max(len(tokens) - first_scored, 0)
        top = (scored, len(ids) // max(scored, 1))
        return Features(
            taps.reshape(len(tokens), len(self.taps), self.model.width), ids.reshape(top), log_probs.reshape(top)
        )


def draft_block(target: Model, draft: BlockModel, context: Tokens, path: Tokens = (), *, threads: int = 0) -> BlockRows:
    """What the engine's drafter says after `context`, which ends with the anchor, and after each token of `path`.

    The rows end with the block, if it has one. It loads the weights each time, and is for checks against other code.
    """
    logits, confidences = _native.draft_block(
        target._native, draft._native, token_list(context), token_list(path), _options(threads)
    )
    return BlockRows(logits.reshape(-1, target.vocabulary_size), confidences)
