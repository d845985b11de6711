"""A new drafter, set up from the statistics of its corpus. A short run has no steps to spare for finding these."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hunch.train.cache import FeatureCache, from_bfloat16
from hunch.train.corpus import Text
from hunch.train.model import Drafter, Layer
from hunch.train.options import Design, Recipe
from hunch.train.target import Target

COUNTED_TEXTS = 20_000
SAMPLED_POSITIONS = 8192
SAMPLED_FROM_TEXT = 128
LOGIT_SPREAD = 2.0  # the standard deviation of the logits of a random state
SHARPNESS = 20.0  # the attention score of a query and a key that point the same way


@torch.no_grad()
def new_drafter(design: Design, recipe: Recipe, target: Target, cache: FeatureCache, texts: Sequence[Text]) -> Drafter:
    torch.manual_seed(recipe.seed)
    frequencies = _frequencies(texts, cache, len(target.embedding))
    draft_tokens = frequencies.argsort(descending=True, stable=True)[: design.vocabulary or None].sort().values
    drafter = Drafter(design, target, draft_tokens, target.mask_token(frequencies), recipe.dropout)
    tokens, features = _sample(texts, cache, np.random.default_rng(recipe.seed))

    drafter.residual_scale.copy_(target.embedding[tokens].square().mean().sqrt())
    # Without the signs, a head that is tied to the embedding would read the anchor as its own successor.
    signs = torch.randint(2, drafter.output_scale.shape) * 2 - 1
    drafter.output_scale.copy_(signs * LOGIT_SPREAD / drafter.head.var(0, correction=0).sum().sqrt().clamp(min=1e-3))
    _whiten_taps(drafter, features)
    if recipe.wired_heads:
        _wire_heads(drafter.layers[0], drafter.fuse(features), drafter.embedding[tokens], drafter)
    if drafter.markov is not None:
        # W2 starts as the main directions of the head. Its first column is the bias that the logits otherwise lack.
        centred = drafter.head - drafter.head.mean(0)
        log_frequencies = frequencies[draft_tokens].log()
        drafter.markov.w2.copy_(0.25 * centred @ _whitening(centred, design.markov_rank).T)
        drafter.markov.w2[:, 0] = (log_frequencies - log_frequencies.mean()) / 2
        drafter.markov.bias[0] = 2
    return drafter


def _frequencies(texts: Sequence[Text], cache: FeatureCache, vocabulary: int) -> Tensor:
    """How often the teacher would say each token. Its distributions reveal many more tokens than its answers do."""
    counts = 4000 / (np.arange(vocabulary) + 2000.0)  # Tokenizers number their tokens roughly by frequency.
    for text in texts[:COUNTED_TEXTS]:
        stored = cache[text]
        np.add.at(counts, stored.top_ids, stored.top_probs.astype(np.float64))
        counts[np.unique(text.tokens[: text.prompt_length])] += 0.5
    return torch.from_numpy(counts).float()


def _sample(texts: Sequence[Text], cache: FeatureCache, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Tokens of answers, and their features. Prompts stay out: their first positions are far larger than all others."""
    tokens: list[int] = []
    features = []
    for index in random.permutation(len(texts)):
        text = texts[index]
        positions = random.permutation(text.anchors)[:SAMPLED_FROM_TEXT]
        tokens += text.tokens[positions].tolist()
        features.append(from_bfloat16(cache[text].taps[positions]))
        if len(tokens) >= SAMPLED_POSITIONS:
            break
    return torch.tensor(tokens), torch.from_numpy(np.concatenate(features))


def _whitening(rows: Tensor, count: int) -> Tensor:
    """[count, width]: the main directions of the rows, each scaled to give numbers of about unit size."""
    variances, directions = torch.linalg.eigh(rows.T @ rows / len(rows))
    floor = 0.05 * variances.mean() + 1e-12
    return torch.flip((directions / (variances.clamp(min=0) + floor).sqrt()).T, [0])[:count]


def _whiten_taps(drafter: Drafter, features: Tensor) -> None:
    """Evens out the channels, a few of which dwarf the rest, and gives each tap a share of the fused features."""
    width, taps = drafter.fc.out_features, len(drafter.design.taps)
    sizes = features.abs().quantile(0.9, dim=0) / 1.645  # of a normal variable; rare huge values do not move it
    drafter.feature_scale.copy_(1 / sizes.clamp(min=1e-3 * float(sizes.median()) + 1e-12))
    shares = [(width + tap) // taps for tap in range(taps)]
    scaled = (features * drafter.feature_scale).chunk(taps, 1)
    drafter.fc.weight.copy_(torch.block_diag(*map(_whitening, scaled, shares)))  # type: ignore[no-untyped-call]


def _fit(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The matrix that best turns rows of about unit size into the outputs: ridge regression."""
    moments = inputs.T @ inputs / len(inputs) + 0.05 * torch.eye(inputs.shape[1])
    solution: Tensor = torch.linalg.solve(moments, inputs.T @ outputs / len(inputs))
    return solution.T


def _wire_heads(layer: Layer, context: Tensor, embeddings: Tensor, drafter: Drafter) -> None:
    """Makes two in five key heads look at the latest positions, and as many at earlier uses of the anchor's token.

    A late layer's features tell the token that came next, so the second kind can copy. The others stay random.
    """
    design, size = drafter.design, drafter.design.head_size
    rows = F.rms_norm(embeddings, embeddings.shape[1:])
    masks = F.rms_norm(drafter.embedding[drafter.mask_token], rows.shape[1:]).expand(len(rows) // 8 + 1, -1)
    block = torch.cat([rows, masks])
    queries = layer.attn_q.weight.view(design.kv_heads, -1, size, rows.shape[1])
    keys = layer.attn_k.weight.view(design.kv_heads, size, rows.shape[1])
    turns_fast = (torch.arange(size) % (size // 2) < size // 4)[:, None]
    for norm in (layer.attn_q_norm, layer.attn_k_norm):
        norm.weight.fill_((SHARPNESS / size**0.5) ** 0.5)

    # A constant query and key score less the further RoPE has turned them apart. The block's keys take the other sign.
    constant = _fit(block, torch.ones(len(block), 1))
    is_context = _fit(torch.cat([context, block]), torch.cat([torch.ones(len(context), 1), -torch.ones(len(block), 1)]))
    # Where RoPE hardly turns, a query and a key can both be a code for their token.
    centred = rows - rows.mean(0)
    codes = centred @ _whitening(centred, 4 * size).T
    code_of_row, code_of_context = _fit(rows, codes), _fit(context, codes)

    for head in range(design.kv_heads):
        if head % 5 in (0, 2):
            query, key = turns_fast * constant, turns_fast * is_context
        elif head % 5 in (1, 3):
            mix = ~turns_fast * torch.randn(size, codes.shape[1]) / codes.shape[1] ** 0.5
            query, key = mix @ code_of_row, mix @ code_of_context
        else:
            continue
        queries[head] = query + 0.1 * queries[head]
        keys[head] = key + 0.1 * keys[head]
