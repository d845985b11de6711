import numpy as np
import pytest
import torch

from hunch.train.batches import Batcher, Shuffle
from hunch.train.corpus import Text
from hunch.train.loss import Labels, cross_entropy, sample_columns
from hunch.train.validation import accepted_lengths, count_passes

from .support import prepared

pytestmark = pytest.mark.long


def test_an_epoch_has_every_anchor_once_in_even_batches():
    texts = [Text(np.full(length, length, np.int32), 3) for length in (5, 40, 700, 90)]
    shuffle = Shuffle(texts, 100, seed=0)
    epochs = [
        [[(len(text.tokens), at) for text, anchors in shuffle[9 * epoch + i] for at in anchors] for i in range(9)]
        for epoch in range(2)
    ]
    assert epochs[0] != epochs[1]
    for batches in epochs:
        assert {len(batch) for batch in batches} == {91}
        assert sorted(sum(batches, [])) == sorted((len(text.tokens), at) for text in texts for at in text.anchors)


def test_a_causal_row_is_the_same_without_those_after_it(model, corpus, tmp_path):
    run = prepared(model, corpus, tmp_path / "d.gguf", "--layers 2")
    batcher = Batcher(run.drafter.design, run.cache, run.drafter.mask_token, torch.device("cpu"))
    pieces = Shuffle(run.texts, 500, seed=0)[0]
    whole, cut = batcher.whole_blocks(pieces), batcher.cut_blocks(pieces, 0.5, np.random.default_rng(0))
    shares = cut.depths.bincount() / whole.depths.bincount()
    assert shares.tolist() == pytest.approx([1, 0.5, 0.25, 0.125], abs=0.075)  # three deviations of 429 draws

    def keys(batch):
        return (batch.depths == 0).cumsum(0) * 4 + batch.depths

    kept = torch.isin(keys(whole), keys(cut))
    torch.testing.assert_close(run.drafter.eval()(cut).logits, run.drafter(whole).logits[kept], atol=1e-4, rtol=0)


def test_sampled_columns_estimate_the_whole_loss():
    torch.manual_seed(0)
    logits = torch.randn(50, 400)
    labels = Labels(torch.randint(400, (50, 8)), torch.rand(50, 8) ** 4)
    estimates = []
    for seed in range(200):
        sample, sampled = sample_columns(labels, 400, 160, np.random.default_rng(seed))
        estimates.append(float(cross_entropy(logits[:, sample.columns], sampled, sample.stands_for)))
    assert np.mean(estimates) == pytest.approx(float(cross_entropy(logits, labels)), rel=0.01)


def test_a_chain_ends_at_its_first_wrong_guess():
    is_right = torch.tensor([1, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1, 0]).bool()
    assert accepted_lengths(is_right, torch.tensor([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 0])) == [1, 0, 2, 2, 0]
    assert count_passes([1, 0, 2, 2, 0]) == 2
