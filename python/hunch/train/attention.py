"""Who sees whom in a batch of blocks: a row sees its own block, and the features strictly before its anchor."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hunch.train.batches import Batch, Rows
from hunch.train.options import Design

# Rows attend in groups, so that a row is not scored against the keys of all other blocks only to have them masked.
ANCHORS_IN_GROUP = 64


class Rotation:
    """RoPE over the whole head, which pairs each number of its first half with one of the second."""

    def __init__(self, positions: Tensor, design: Design, device: torch.device) -> None:
        exponents = torch.arange(0, design.head_size, 2, dtype=torch.float64) / design.head_size
        angles = positions[:, None, None] * design.rope_theta**-exponents
        self._cos, self._sin = angles.cos().float().to(device), angles.sin().float().to(device)

    def __call__(self, heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, -1)
        return torch.cat([first * self._cos - second * self._sin, second * self._cos + first * self._sin], -1)


class _Group(NamedTuple):
    piece: int
    context: slice  # of the piece's
    allowed: Tensor  # [row, that context and then the rows]


class Sight:
    """The masks of a batch, for layers with one window."""

    def __init__(self, batch: Batch, window: int | None, causal: bool) -> None:
        self._context_sizes = [len(context) for context in batch.contexts]
        self._groups = []
        for piece, (context, rows) in enumerate(zip(batch.contexts, batch.rows, strict=True)):
            sizes = ((rows.anchors - rows.anchors[0]) // ANCHORS_IN_GROUP).bincount().tolist()
            for anchors, positions in zip(*(torch.split(each, sizes) for each in rows), strict=True):
                start = max(context.start, int(anchors[0]) - window + 1) if window else context.start
                seen = range(start, int(anchors[-1]))
                allowed = _allowed(seen, Rows(anchors, positions), window, causal).to(batch.tokens.device)
                self._groups.append(_Group(piece, slice(start - context.start, seen.stop - context.start), allowed))

    def attend(self, queries: Tensor, block: tuple[Tensor, Tensor], context: tuple[Tensor, Tensor]) -> Tensor:
        """`block` and `context` are keys and values. Every tensor is [row, head, head size]."""
        sizes = [len(group.allowed) for group in self._groups]
        own = [torch.split(each, sizes) for each in block]
        earlier = [torch.split(each, self._context_sizes) for each in context]
        outputs = []
        for index, (group, query) in enumerate(zip(self._groups, torch.split(queries, sizes), strict=True)):
            key, value = (torch.cat([earlier[each][group.piece][group.context], own[each][index]]) for each in (0, 1))
            query, key, value = (each.transpose(0, 1)[None] for each in (query, key, value))
            with torch.autocast("cpu", enabled=False):  # There, bfloat16 would take twice as long.
                output = F.scaled_dot_product_attention(query, key, value, group.allowed, enable_gqa=True)
            outputs.append(output[0].transpose(0, 1))
        return torch.cat(outputs)


def _allowed(context: range, rows: Rows, window: int | None, causal: bool) -> Tensor:
    earlier = torch.arange(context.start, context.stop)
    allowed = torch.cat([earlier < rows.anchors[:, None], rows.anchors == rows.anchors[:, None]], 1)
    distances = rows.positions[:, None] - torch.cat([earlier, rows.positions])
    if causal:
        allowed &= distances >= 0
    if window:
        allowed &= distances < window
    return allowed
