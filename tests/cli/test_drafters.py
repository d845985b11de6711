"""Each published kind of drafter against what its maker's code computed for the same seeded weights."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT, hunch, replies, serve
from drafter_cases import CASES, CONTEXTS, TAPS, TARGETS, drafter_tensors, write_drafter
from seeded_checkpoint import TEXT, digest_of_tensors, seeded_tensors, ungrouped, write_checkpoint

import gguf
from hunch import BlockModel, Engine, Model, draft_block

RECORDED = {name: json.loads((ROOT / f"tests/data/drafters/{name}.json").read_text()) for name in CASES}
TAP_LISTS = (TAPS, "target_layer_ids", "aux_hidden_state_layer_ids")
# Each makes a drafter another one.
WRONG_SETTINGS = {
    "sliding_window": lambda window: window - 1 if window < len(TEXT) else 8,
    "rope_theta": lambda base: 2 * base,
    "factor": lambda factor: factor / 2,
    "truncate": lambda flag: not flag,
    "sliding_window_non_causal": lambda flag: not flag,
    "sample_from_anchor": lambda flag: not flag,
    "output_multiplier": lambda _: 1,
    "final_logit_softcapping": lambda limit: 2 * limit,
    "is_causal": lambda flag: not flag,
    "input_embedding_scale": lambda _: 1,
    "selector_top_k": lambda count: count + 1,
    "centroid_intermediate_top_k": lambda count: count + 1,
}


def converted(folder, tensor_type="f32"):
    result = hunch("convert", folder, "-o", folder / "m.gguf", "--type", tensor_type)
    assert result.returncode == 0, result.stderr
    return folder / "m.gguf"


class Pair:
    """A case's target, and versions of its drafter."""

    def __init__(self, name, folder):
        self.case, self.recorded, self.folder = CASES[name], RECORDED[name], folder
        config = TARGETS[self.case.target]
        tensors = seeded_tensors(config, ungrouped(self.recorded["target"]))
        self.target_file = converted(write_checkpoint(folder / "target", config, tensors))
        self.target = Model(self.target_file)
        self.tensors = drafter_tensors(ungrouped(self.recorded["tensors"]))

    def checkpoint(self, config=None, tensors=None):
        return write_drafter(self.folder / "drafter", self.case, config or self.case.config, tensors or self.tensors)

    def drafter(self, config=None, tensors=None):
        return converted(self.checkpoint(config, tensors))

    def error_of(self, file, answers=None, contexts=CONTEXTS):
        answers, draft = answers or self.recorded["maker"], BlockModel(file)
        paths = [(TEXT[:end], TEXT[end:][: self.case.depth - 1]) for end in contexts]
        logits = np.concatenate([draft_block(self.target, draft, *path, threads=1).logits for path in paths])
        if set(np.isfinite(logits).sum(1)) != {answers["scored"]}:
            return np.inf
        log_probs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
        best = np.take_along_axis(log_probs, np.array(answers["ids"][: len(logits)]), 1)
        return np.abs(best - answers["log_probs"][: len(logits)]).max()

    def is_noticed(self, config=None, tensors=None):
        return self.error_of(self.drafter(config, tensors), contexts=CONTEXTS[:1]) > self.recorded["maker"]["tolerance"]


@pytest.fixture
def pair(request, tmp_path):
    return Pair(request.param, tmp_path)


def pairs(wanted=lambda name: True):
    return pytest.mark.parametrize("pair", list(filter(wanted, CASES)), indirect=True)


def variants(config, change):
    """Each copy in which `change` gives one setting another value, with that setting's name."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from ((name, config | {key: inner}) for name, inner in variants(value, change))
        elif value is not None:
            yield from ((key, config | {key: other}) for other in change(key, value))


def without(tensors, *parts):
    return {name: values for name, values in tensors.items() if not any(part in name for part in parts)}


def as_llama_cpp_writes(file, keys):
    """A copy with its keys. In EAGLE-3's queries and keys, neighbouring channels rotate together."""
    reader = gguf.GGUFReader(file)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(file.with_name("theirs.gguf"), architecture)
    for key, (kind, value) in keys.items():
        writer.add_key_value(
            key, value, *[gguf.GGUFValueType.ARRAY] * isinstance(value, list), gguf.GGUFValueType[kind]
        )
    for tensor in reader.tensors:
        data = tensor.data
        if architecture == "eagle3" and re.search(r"attn_[qk]\.", tensor.name):
            pairs_of_a_head = keys["eagle3.attention.key_length"][1] // 2
            data = data.reshape(-1, 2, pairs_of_a_head, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(tensor.name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file.with_name("theirs.gguf")


@pairs()
def test_safetensors_give_what_the_maker_gives(pair):
    assert pair.error_of(pair.drafter()) < pair.recorded["maker"]["tolerance"]


@pairs(lambda name: CASES[name].llama_cpp_converts)
def test_llama_cpps_file_gives_the_same(pair):
    ours = pair.drafter(pair.case.config | {"use_ordered_embeddings": False}, without(pair.tensors, "masked_embedding"))
    theirs = as_llama_cpp_writes(ours, pair.recorded["llama_cpp_keys"])
    assert digest_of_tensors(theirs) == pair.recorded["llama_cpp_tensors"], "so with its keys, this is its file"
    answers = pair.recorded.get("without_centroids", pair.recorded["maker"])
    assert pair.error_of(theirs, answers) < answers["tolerance"]


@pairs(lambda name: CASES[name].maker != "assistant")
def test_any_tap_off_by_one_would_be_noticed(pair):
    config = pair.case.config
    if not any(variants(config, lambda key, taps: [taps] * (key in TAP_LISTS))):
        config = config | {TAPS: [2, 4, 5]}
        assert not pair.is_noticed(config), "these are the default"

    def neighbours(key, taps):
        for tap in taps if key in TAP_LISTS else ():
            for other in {tap - 1, tap + 1} & set(range(1, 9)) - set(taps):
                yield [other if each == tap else each for each in taps]

    wrong = [config for _, config in variants(config, neighbours)]
    assert len(wrong) >= 3
    assert [config for config in wrong if not pair.is_noticed(config)] == []


@pairs(lambda name: "misread" in RECORDED[name])
def test_an_assistant_that_read_another_layer_or_position_would_be_noticed(pair):
    file = pair.drafter()
    assert len(pair.recorded["misread"]) == 4
    for fault, answers in pair.recorded["misread"].items():
        assert pair.error_of(file, answers) > pair.recorded["maker"]["tolerance"], fault


@pairs()
def test_a_wrong_window_rotation_or_scale_would_be_noticed(pair):
    wrong = variants(pair.case.config, lambda key, value: [WRONG_SETTINGS[key](value)] if key in WRONG_SETTINGS else [])
    unnoticed = [key for key, config in wrong if not pair.is_noticed(config)]
    assert unnoticed == ["final_logit_softcapping"] * (pair.case.maker == "assistant"), "which its maker ignores too"


@pairs(lambda name: CASES[name].maker == "eagle3" and CASES[name].depth > 1)
def test_each_norm_of_eagle3_that_is_switched_would_be_noticed(pair):
    config = pair.case.config
    for key in ("norm_before_residual", "norm_output"):
        assert pair.is_noticed(config | {key: not config.get(key)}), key
    for key, part in (("norm_before_fc", "input_norm"), ("fc_norm", "fc_norm")):
        for _, switched in variants(config, lambda name, _, key=key: [False] * (name == key)):
            assert pair.is_noticed(switched, without(pair.tensors, part)), key
            refused = hunch("convert", pair.checkpoint(switched), "-o", pair.folder / "refused.gguf")
            assert re.search(f"the tensor {part}.* has no place", refused.stderr)


@pairs(lambda name: name in ("eagle3-deep", "dflash2", "assistant-centroids"))
def test_a_lost_norm_bias_convolution_or_selector_would_be_noticed(pair):
    kinds = {}
    for name, values in pair.tensors.items():
        if values.dtype == np.float32 and (values.ndim == 1 or re.search("conv|selector|centroids", name)):
            kinds.setdefault(re.sub(r"\.\d+\.", ".N.", name), []).append(name)
    assert len(kinds) >= 8
    for kind, names in kinds.items():
        lost = {name: np.full_like(pair.tensors[name], bool(re.search("norm|scalar", name))) for name in names}
        assert pair.is_noticed(tensors=pair.tensors | lost), kind


@pairs(lambda name: name == "dflash2-causal")
def test_dflash_embeds_with_gemma_4s_factor_unless_it_states_one(pair, tmp_path_factory):
    pair.target = Pair("assistant-large", tmp_path_factory.mktemp("gemma")).target

    def logits(**stated):
        settings = pair.case.config["dflash_config"] | {"target_layer_ids": [1, 3]} | stated
        return draft_block(pair.target, BlockModel(pair.drafter(pair.case.config | {"dflash_config": settings})), TEXT)[
            0
        ]

    assert np.array_equal(logits(), logits(input_embedding_scale=8))
    assert not np.array_equal(logits(), logits(input_embedding_scale=1))


@pytest.mark.parametrize(
    ("pair", "change", "message"),
    [
        ("eagle3-modelopt", {"eagle_config": {"use_aux_hidden_state": False}}, "use_aux_hidden_state of false is not"),
        ("eagle3-modelopt", {"eagle_config": {"parallel_draft_step": 2}}, "parallel_draft_step is not supported"),
        ("eagle3-first", {"kv_lora_rank": 512}, "latent attention"),
        ("eagle3-first", {"fc_norm": True}, "lacks the tensor fc_norm.0.weight"),
        ("assistant-centroids", {"num_centroids": 7}, "260 tokens form no 7 equal groups"),
        ("assistant-large", {"backbone_hidden_size": 96}, "pre_projection.weight is 32x128"),
    ],
    indirect=["pair"],
)
def test_what_cannot_be_obeyed_is_refused_by_name(pair, change, message):
    result = hunch("convert", pair.checkpoint(pair.case.config | change), "-o", pair.folder / "refused.gguf")
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.parametrize(
    ("pair", "name"),
    [("eagle3-first", "eagle3"), ("dflash2", "block"), ("assistant-centroids", "assistant")],
    indirect=["pair"],
)
def test_a_folder_drafts_from_the_command_line_the_server_and_python(pair, name):
    folder, prompt = pair.checkpoint(), "one two three"
    pinned = ["--cold", "-md", folder, "--drafters", name, "--tree-size", 6, "--draft-passes", 2]
    [plain] = replies(pair.target_file, "--drafters", "none", "--raw", "-n", 16, "--temp", 0, prompt)
    [drafted] = replies(pair.target_file, *pinned, "--raw", "-n", 16, "--temp", 0, prompt)
    assert drafted["ids"] == plain["ids"]
    assert drafted["timings"]["draft_n"] > 0
    with serve(pair.target_file, *pinned) as server:
        body = {"messages": [{"role": "user", "content": prompt}], "show_drafts": True, "max_tokens": 8}
        events = server.events("/v1/chat/completions", body)
    assert {node["drafter"] for event in events for node in event.get("hunch", {}).get("tree", [])[1:]} == {name}
    engine = Engine(pair.target, draft=folder, drafters=[name], threads=1)
    assert list(engine.generate(prompt, max_tokens=16, temperature=0).tokens) == plain["ids"]
