"""The drafter in PyTorch. It computes what the engine does, with some weights in factors that export multiplies."""

from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hunch.train.attention import Rotation, Sight
from hunch.train.batches import Batch
from hunch.train.options import Design
from hunch.train.target import Target

ROW_MULTIPLE = 128


class Guesses(NamedTuple):
    logits: Tensor  # [scored row, column]
    confidence_logits: Tensor | None  # [scored row]


def _product(rows: Tensor, weight: Tensor) -> Tensor:
    """A CPU compiles a bfloat16 kernel for each new shape, which takes longer than running it. So shapes are few."""
    if not torch.is_autocast_enabled("cpu"):
        return F.linear(rows, weight)
    return F.linear(F.pad(rows.bfloat16(), (0, 0, 0, -len(rows) % ROW_MULTIPLE)), weight)[: len(rows)]


class _Matrix(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _product(input, self.weight)


def _matrix(inputs: int, outputs: int, gain: float = 1) -> nn.Linear:
    linear = _Matrix(inputs, outputs, bias=False)
    nn.init.normal_(linear.weight, std=gain * inputs**-0.5)
    return linear


class Layer(nn.Module):
    """Its members have the names of the GGUF file's tensors."""

    def __init__(self, design: Design, width: int) -> None:
        super().__init__()
        self.head_size = design.head_size
        self.attn_norm = nn.RMSNorm(width, design.eps)
        self.attn_q = _matrix(width, design.heads * design.head_size)
        self.attn_k = _matrix(width, design.kv_heads * design.head_size)
        self.attn_v = _matrix(width, design.kv_heads * design.head_size)
        self.attn_q_norm = nn.RMSNorm(design.head_size, design.eps)
        self.attn_k_norm = nn.RMSNorm(design.head_size, design.eps)
        self.attn_output = _matrix(design.heads * design.head_size, width, gain=0.3)
        self.ffn_norm = nn.RMSNorm(width, design.eps)
        self.ffn_gate = _matrix(width, design.ffn)
        self.ffn_up = _matrix(width, design.ffn)
        self.ffn_down = _matrix(design.ffn, width, gain=0.3)

    def queries(self, x: Tensor) -> Tensor:
        return cast(Tensor, self.attn_q_norm(self._heads(self.attn_q(x))))

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.attn_k_norm(self._heads(self.attn_k(x))), self._heads(self.attn_v(x))

    def feed_forward(self, x: Tensor) -> Tensor:
        h = self.ffn_norm(x)
        return cast(Tensor, self.ffn_down(F.silu(self.ffn_gate(h)) * self.ffn_up(h)))

    def _heads(self, x: Tensor) -> Tensor:
        return x.float().view(len(x), -1, self.head_size)


class Markov(nn.Module):
    """DSpark's heads. Most tokens are too rare to learn a row of W1 for, so a row is a linear function of the token's
    embedding, and a draft token adds a correction of its own."""

    def __init__(self, rank: int, width: int, draft_tokens: int) -> None:
        super().__init__()
        self.from_embedding = _matrix(width, rank, gain=0)
        self.bias = nn.Parameter(torch.zeros(rank))
        self.corrections = nn.Parameter(torch.zeros(draft_tokens, rank))
        self.w2 = nn.Parameter(torch.zeros(draft_tokens, rank))
        self.confidence = nn.Linear(width + rank, 1)
        nn.init.zeros_(self.confidence.weight)


class Drafter(nn.Module):
    embedding: Tensor  # the target's
    head: Tensor  # the target's rows for the draft tokens
    draft_tokens: Tensor  # the target's id for each column of the logits
    columns: Tensor  # the column of each of the target's tokens, or -1
    # Constants that let every trained weight have about unit scale:
    feature_scale: Tensor  # [taps * width], before `fc`
    residual_scale: Tensor  # of what the layers add to the embedding
    output_scale: Tensor  # [width], after the last norm

    def __init__(self, design: Design, target: Target, draft_tokens: Tensor, mask_token: int, dropout: float = 0):
        super().__init__()
        vocabulary, width = target.embedding.shape
        self.design = design
        self.mask_token = mask_token
        self.dropout = dropout
        columns = torch.full([vocabulary], -1)
        columns[draft_tokens] = torch.arange(len(draft_tokens))
        self.register_buffer("embedding", target.embedding, persistent=False)
        self.register_buffer("head", target.head[draft_tokens], persistent=False)
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("draft_tokens", draft_tokens)
        self.register_buffer("feature_scale", torch.ones(len(design.taps) * width))
        self.register_buffer("residual_scale", torch.ones(()))
        self.register_buffer("output_scale", torch.ones(width))

        self.fc = _matrix(len(design.taps) * width, width)
        self.hidden_norm = nn.RMSNorm(width, design.eps)
        self.layers = [Layer(design, width) for _ in range(design.layers)]
        self.blk = nn.ModuleList(self.layers)
        self.output_norm = nn.RMSNorm(width, design.eps)
        self.markov = Markov(design.markov_rank, width, len(draft_tokens)) if design.markov_rank else None

    def fuse(self, features: Tensor) -> Tensor:
        return cast(Tensor, self.hidden_norm(self.fc(features * self.feature_scale).float()))

    def markov_w1(self, tokens: Tensor) -> Tensor:
        assert self.markov is not None
        columns = self.columns[tokens]
        corrections = F.embedding(columns.clamp(min=0), self.markov.corrections) * (columns >= 0)[:, None]
        shared: Tensor = self.markov.from_embedding(self.embedding[tokens] / self.residual_scale)
        return shared + self.markov.bias + corrections

    def forward(self, batch: Batch, columns: Tensor | None = None) -> Guesses:
        """With `columns`, only those logits are computed."""
        h = self.output_norm(self._blocks(batch).index_select(0, batch.scored)) * self.output_scale
        logits = _product(h, self.head if columns is None else self.head[columns])
        if self.markov is None:
            return Guesses(logits.float(), None)
        w1 = self.markov_w1(batch.previous)
        w2 = self.markov.w2 if columns is None else F.embedding(columns, self.markov.w2)
        confidence = self.markov.confidence(torch.cat([h, w1], 1).detach())  # It must not bend the guesses.
        return Guesses(logits.float() + _product(w1, w2), confidence[:, 0].float())

    def _blocks(self, batch: Batch) -> Tensor:
        design, device = self.design, batch.tokens.device
        rotate_rows = Rotation(torch.cat([rows.positions for rows in batch.rows]), design, device)
        rotate_context = Rotation(torch.tensor([at for each in batch.contexts for at in each]), design, device)
        kinds = {design.slides(index) for index in range(design.layers)}
        sights = {slides: Sight(batch, design.window if slides else None, design.causal) for slides in kinds}
        context = F.dropout(self.fuse(batch.features), self.dropout, self.training)

        # Before the first attention a row depends on its token alone, and most rows repeat a token.
        distinct, places = torch.unique(batch.tokens, return_inverse=True)
        x = self.embedding[batch.tokens]
        for index, layer in enumerate(self.layers):
            h = layer.attn_norm(self.embedding[distinct] if index == 0 else x)
            q, k, v = layer.queries(h), *layer.keys_and_values(h)
            if index == 0:
                q, k, v = (each.index_select(0, places) for each in (q, k, v))
            context_k, context_v = layer.keys_and_values(context)
            sight = sights[design.slides(index)]
            seen = sight.attend(rotate_rows(q), (rotate_rows(k), v), (rotate_context(context_k), context_v))
            x = x + self.residual_scale * layer.attn_output(seen.flatten(1))
            x = x + self.residual_scale * layer.feed_forward(x)
        return x
