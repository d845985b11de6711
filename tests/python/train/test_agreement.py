"""The engine and PyTorch must compute the same drafter: a difference would only lower acceptance, silently."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gguf
import hunch
from hunch.train.batches import Batcher, Piece
from hunch.train.cache import FeatureCache
from hunch.train.corpus import Text
from hunch.train.export import write_drafter
from hunch.train.model import Drafter
from hunch.train.options import Design
from hunch.train.target import Target

pytestmark = pytest.mark.long

TEXT = Text(np.random.default_rng(1).integers(256, size=150, dtype=np.int32), prompt_length=1)
ANCHORS = [1, 2, 9, 64, 65, 66, 140]  # at the start, around the edge of a page and of a group of rows, and far on
MASK = 256
BASE = Design(taps=(0, 1), layers=2, heads=4, kv_heads=2, head_size=32, ffn=64, block=5, window=0, rope_theta=100)
DFLASH = replace(BASE, markov_rank=0, vocabulary=0, causal=False)
DSPARK = replace(BASE, markov_rank=32, vocabulary=100, causal=False)
DESIGNS = {
    "dflash": DFLASH,
    "dspark": DSPARK,
    "dspark without row 0": replace(DSPARK, sample_from_anchor=False, vocabulary=0),
    "causal": replace(DSPARK, causal=True),
    "sliding": replace(DFLASH, window=7),
    "sliding and full": replace(DSPARK, window=7, full_layers=(1,)),
    "sliding and causal": replace(DSPARK, window=7, causal=True, layers=1, kv_heads=4),
}


def random_drafter(design, target):
    """No gain is 1 and no weight is small, so that each has to be in its place."""
    torch.manual_seed(0)
    tokens = torch.randperm(258)[: design.vocabulary] if design.vocabulary else torch.arange(258)
    drafter = Drafter(design, target, tokens, MASK).requires_grad_(False)
    for each in [*drafter.parameters(), drafter.feature_scale, drafter.output_scale]:
        if each.dim() == 1:
            each.uniform_(0.5, 1.5)
        else:
            each.normal_(std=each.shape[1] ** -0.5)
    drafter.residual_scale.fill_(0.3)
    return drafter


def in_pytorch(drafter, target, folder):
    """The logits and confidences of the blocks at ANCHORS, from one pass over all blocks, as in training."""
    design = drafter.design
    cache = FeatureCache(folder, target.model, design.taps)
    cache.fill([TEXT], threads=1)
    batcher = Batcher(design, cache, drafter.mask_token, torch.device("cpu"))
    batch = batcher.whole_blocks([Piece(TEXT, TEXT.anchors[:139]), Piece(TEXT, TEXT.anchors[139:])])
    unrounded = hunch.FeatureReader(target.model, design.taps, threads=1).read(TEXT.tokens).taps
    batch.features = torch.cat([torch.from_numpy(unrounded[each]).flatten(1) for each in batch.contexts])
    guesses = drafter(batch)
    chosen = torch.isin(torch.cat([rows.anchors for rows in batch.rows])[batch.scored], torch.tensor(ANCHORS))
    if guesses.confidence_logits is None:
        return guesses.logits[chosen].numpy(), np.ones(int(chosen.sum()))
    return guesses.logits[chosen].numpy(), guesses.confidence_logits[chosen].sigmoid().numpy()


def in_engine(drafter, target, folder, matrix_type):
    write_drafter(folder / "drafter.gguf", drafter, target, matrix_type)
    draft = hunch.BlockModel(folder / "drafter.gguf")
    blocks = [
        hunch.draft_block(target.model, draft, TEXT.tokens[: anchor + 1], TEXT.tokens[anchor + 1 :], threads=1)
        for anchor in ANCHORS
    ]
    logits, confidences = (np.concatenate(each) for each in zip(*blocks, strict=True))
    assert (logits[:, drafter.columns.numpy() < 0] == -np.inf).all()
    return logits[:, drafter.draft_tokens.numpy()], confidences


def relative_tolerance(design, matrix_type):
    """Against the logits' spread. Each rounding on the way adds an independent relative error, which the norms and
    these weights pass on at about its size. The bound is six standard deviations of their sum."""
    half = 2**-11 / 3**0.5  # float16, at worst
    byte = 2.5 / 254 / 3**0.5  # Q8_0, in a block whose largest number is 2.5 times the typical one
    of_a_product = {"f32": 0, "f16": 2 * half**2, "q8_0": 2 * byte**2}[matrix_type]  # the weights and the input
    products = 2 + 7 * design.layers
    return 6 * (3 * design.layers * half**2 + products * of_a_product) ** 0.5  # queries, keys and values are float16


@pytest.fixture(scope="module")
def target(model):
    """With a head in float32, which a drafter can borrow without a rounding of its input."""
    path = model.path.with_name("f32.gguf")
    reader, writer = gguf.GGUFReader(model.path), gguf.GGUFWriter(path, "llama")
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            value = ["a b"] if key.endswith(".merges") else field.contents()  # The writer refuses an empty list.
            writer.add_key_value(key, value, field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Target(hunch.Model(path))


@pytest.mark.parametrize(
    "name, matrix_type", [*((name, "f32") for name in DESIGNS), ("dspark", "f16"), ("dspark", "q8_0")]
)
def test_the_engine_computes_what_was_trained(target, tmp_path, name, matrix_type):
    drafter = random_drafter(DESIGNS[name].fitted_to(target.model), target)
    logits, confidences = in_pytorch(drafter, target, tmp_path)
    engine_logits, engine_confidences = in_engine(drafter, target, tmp_path, matrix_type)
    tolerance = relative_tolerance(drafter.design, matrix_type)
    assert len(logits) == len(ANCHORS) * (5 if drafter.design.sample_from_anchor else 4)
    assert np.abs(engine_logits - logits).max() < tolerance * logits.std()
    # A confidence's logit has a spread of 1, and the sigmoid's slope is at most a quarter.
    assert np.abs(engine_confidences - confidences).max() < tolerance / 4


@pytest.mark.parametrize(
    "slip",
    [{"causal": True}, {"window": 8}, {"full_layers": (0,)}, {"rope_theta": 200}],
    ids=str,
)
def test_a_wrong_convention_would_show(target, tmp_path, slip):
    design = DESIGNS["sliding and full"]
    right, wrong = (
        in_pytorch(random_drafter(d, target), target, tmp_path)[0] for d in (design, replace(design, **slip))
    )
    assert np.abs(wrong - right).max() > 20 * relative_tolerance(design, "f32") * right.std()


def test_the_file_is_in_llama_cpps_dialect(target, tmp_path):
    write_drafter(tmp_path / "d.gguf", random_drafter(replace(DSPARK, ffn=40), target), target)
    reader = gguf.GGUFReader(tmp_path / "d.gguf")
    fields = {key: field.contents() for key, field in reader.fields.items()}
    assert (fields["general.architecture"], fields["hunch.drafter_version"]) == ("dflash", 1)
    assert (fields["dflash.target_layers"], fields["dflash.block_size"]) == ([1, 2], 5)
    assert fields["dflash.sample_from_anchor"] is fields["dflash.has_confidence_head"] is True
    assert (fields["tokenizer.ggml.mask_token_id"], len(fields["tokenizer.ggml.tokens"])) == (MASK, 258)
    tensors = {each.name: (each.tensor_type.name, each.shape.tolist()) for each in reader.tensors}
    expected = {
        "fc.weight": ("Q8_0", [192, 96]),
        "blk.1.ffn_down.weight": ("F16", [40, 96]),
        "d2t": ("I64", [100]),
        "output.weight": ("Q8_0", [96, 100]),
        "markov_w1.weight": ("Q8_0", [32, 258]),
        "markov_w2.weight": ("Q8_0", [32, 100]),
        "conf_proj.weight": ("F32", [128, 1]),
    }
    assert {name: tensors[name] for name in expected} == expected
    assert [file.name for file in tmp_path.iterdir()] == ["d.gguf"]
