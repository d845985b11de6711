import numpy as np

import gguf
import hunch

from .support import fails

TOKENS = np.random.default_rng(0).integers(256, size=300)  # more than one pass holds


def test_the_top_tokens_are_those_of_decoding(model):
    prompt = model.tokenize("hello")
    reply = hunch.Engine(model, threads=1).generate(prompt, max_tokens=20, seed=3, top_logprobs=5)
    reader = hunch.FeatureReader(model, [], threads=1)
    features = reader.read(prompt + reply.tokens[:-1], top_k=5, first_scored=len(prompt) - 1)
    assert (features.top_ids.dtype, features.top_log_probs.dtype) == (np.int32, np.float32)
    assert np.stack([features.top_ids, features.top_log_probs], 2).tolist() == np.array(reply.top_logprobs).tolist()


def test_a_tap_depends_on_neither_other_taps_nor_later_tokens(model):
    both = hunch.FeatureReader(model, [0, 1], threads=1).read(TOKENS)
    assert (both.taps.shape, both.top_ids.shape) == ((300, 2, 96), (300, 0))
    for tap in (0, 1):
        alone = hunch.FeatureReader(model, [tap], threads=1).read(TOKENS[:200])
        assert np.array_equal(alone.taps[:, 0], both.taps[:200, tap])


def test_a_tap_is_its_layers_output(model):
    """So the last one, through the final norm and the head, gives the model's logits."""
    weights = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(model.path).tensors}
    features = hunch.FeatureReader(model, [1], threads=1).read(TOKENS, top_k=2)
    x = features.taps[:, 0]
    normed = x / np.sqrt(np.mean(x**2, 1, keepdims=True) + 1e-5) * weights["output_norm.weight"]
    rows = weights["output.weight"][features.top_ids[:, 0]] - weights["output.weight"][features.top_ids[:, 1]]
    # The engine rounds the head's input to 8 bits: each number by at most half a step.
    bounds = np.abs(rows).sum(1) * np.abs(normed).max(1) / 254
    assert (np.abs((rows * normed).sum(1) + np.diff(features.top_log_probs)[:, 0]) < bounds).all()


def test_an_empty_text_has_no_rows(model):
    assert hunch.FeatureReader(model, [0], threads=1).read([], top_k=3).taps.shape == (0, 1, 96)


def test_bad_arguments_are_refused(model):
    with fails("invalid_argument"):
        hunch.FeatureReader(model, [2])
    reader = hunch.FeatureReader(model, [0], threads=1)
    for tokens, options in [([258], {}), ([1], {"top_k": -1}), ([1], {"top_k": 1, "first_scored": 2})]:
        with fails("invalid_argument"):
            reader.read(tokens, **options)
