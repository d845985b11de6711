"""Each family against what transformers and llama.cpp computed for the same seeded weights (docs/models.md)."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT, hunch, replies, serve
from family_cases import CASES as NAMED
from seeded_checkpoint import (
    MTP_PROMPTS,
    PRINTABLE,
    TEXT,
    VOCABULARY,
    digest_of_tensors,
    neutral_value,
    seeded_tensors,
    ungrouped,
    write_checkpoint,
)

import gguf
from hunch import FeatureReader, Model

CASES = {name: json.loads((ROOT / f"tests/data/families/{name}.json").read_text()) for name in NAMED}
# Each makes a model another one.
WRONG_SETTINGS = {
    "sliding_window": lambda window: window + 1,
    "rope_theta": lambda base: 2 * base,
    "factor": lambda factor: factor / 2,
    "long_factor": lambda factors: factors[::-1],
    "short_factor": lambda factors: factors[::-1],
    "llama_4_scaling_beta": lambda _: 0,
    "query_pre_attn_scalar": lambda scalar: 2 * scalar,
    "final_logit_softcapping": lambda limit: 2 * limit,
    "num_experts_per_tok": lambda count: count - 1,
    "top_k_experts": lambda count: count - 1,
}


def cases_with(field):
    return pytest.mark.parametrize("case", [pytest.param(c, id=name) for name, c in CASES.items() if field in c])


def tensors_of(case):
    return seeded_tensors(case["config"], ungrouped(case["tensors"]))


def converted(folder, case, tensors=None, config=None, tensor_type="f32"):
    write_checkpoint(folder, config or case["config"], tensors or tensors_of(case), case["wrapper"])
    result = hunch("convert", folder, "-o", folder / "m.gguf", "--type", tensor_type)
    assert result.returncode == 0, result.stderr
    return folder / "m.gguf"


def log_probs_of(file):
    scored = FeatureReader(Model(file), [], threads=1).read(TEXT[:-1], top_k=VOCABULARY)
    return scored.top_log_probs[scored.top_ids == np.array(TEXT[1:])[:, None]]


def error_of(file, expected):
    return np.abs(log_probs_of(file) - expected).max()


def with_keys(file, keys, joins=False):
    """A copy with other keys for its architecture. It `joins` as llama.cpp's converter does with --fuse-qkv."""
    reader = gguf.GGUFReader(file)
    writer = gguf.GGUFWriter(file.with_name("keys.gguf"), reader.fields["general.architecture"].contents())
    tokenizer = {k: [f.types[-1].name, f.contents()] for k, f in reader.fields.items() if k.startswith("tokenizer.")}
    for key, (kind, value) in (tokenizer | keys).items():
        types = [gguf.GGUFValueType.ARRAY] * isinstance(value, list) + [gguf.GGUFValueType[kind]]
        writer.add_key_value(key, value, *types)
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    for name in [name for name in tensors if joins and ".attn_v." in name]:
        parts = [tensors.pop(name.replace("_v.", f"_{part}.")) for part in "qkv"]
        tensors[name.replace("_v.", "_qkv.")] = np.concatenate(parts)
    for name, data in tensors.items():
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType.MXFP4 if data.dtype == np.uint8 else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file.with_name("keys.gguf")


def wrong_configs(config):
    for key, value in config.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", config | {key: inner}) for name, inner in wrong_configs(value))
        elif key in WRONG_SETTINGS and value is not None:
            yield key, config | {key: WRONG_SETTINGS[key](value)}


@cases_with("transformers")
def test_safetensors_give_what_transformers_gives(case, tmp_path):
    assert error_of(converted(tmp_path, case), case["transformers"]) < case["tolerance"]


@pytest.mark.parametrize("name", ["phi3-short-text", "phi3-long"])
def test_a_reply_takes_the_long_rope_factors_that_transformers_takes(name, tmp_path):
    case = CASES[name]
    flags = ["--raw", "-n", 1, "--top-logprobs", VOCABULARY]
    [reply] = replies(converted(tmp_path, case), *flags, bytes(TEXT[:-1]).decode())
    assert dict(reply["top_logprobs"][0])[TEXT[-1]] == pytest.approx(case["transformers"][-1], abs=case["tolerance"])


LONG_ROPE = CASES["phi3-long"]["config"]["rope_scaling"]
YARN_32 = {"rope_type": "yarn", "factor": 32, "truncate": False, "original_max_position_embeddings": 4096}
YARN_16 = {"rope_type": "yarn", "factor": 16, "rope_theta": 1e6, "original_max_position_embeddings": 16384}
PROPORTIONAL = {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("gpt-oss", {"rope_scaling": None}, {"rope_scaling": YARN_32}),
        ("mistral3", {"rope_parameters": None}, {"rope_parameters": YARN_16 | {"attention_factor": 1}}),
        ("mistral3", {"rope_scaling": {}}, {}),
        ("gemma4-unified", {"rope_parameters": None}, {"rope_parameters": {"full_attention": PROPORTIONAL}}),
        ("phi3-long", {"rope_scaling": LONG_ROPE | {"type": "yarn"}}, {}),
        ("phi3-long", {"rope_scaling": LONG_ROPE | {"original_max_position_embeddings": 128}}, {}),
    ],
)
def test_a_configuration_means_what_it_means_to_transformers(name, written, meant, tmp_path):
    case = CASES[name]
    first, second = (
        log_probs_of(converted(tmp_path / str(n), case, config=case["config"] | changes))
        for n, changes in enumerate((written, meant))
    )
    assert np.array_equal(first, second)


@cases_with("llama_cpp")
def test_llama_cpps_own_file_gives_what_it_gives(case, tmp_path):
    file = converted(tmp_path, case)
    assert digest_of_tensors(file) == case["llama_cpp_tensors"], "so with its keys, this is its file"
    for joins in (False, True):
        assert error_of(with_keys(file, case["llama_cpp_keys"], joins), case["llama_cpp"]) < case["tolerance"], joins


@cases_with("transformers")
def test_a_lost_norm_bias_or_gate_would_be_noticed(case, tmp_path):
    tensors = tensors_of(case)
    kinds = {}
    for name, values in tensors.items():
        is_gate = re.search(r"gate\.weight|router|in_proj_[abz]\.", name)
        if (values.ndim == 1 or name.endswith("bias") or is_gate) and not name.startswith("mtp."):
            kinds.setdefault(re.sub(r"\.\d+\.", ".N.", name), []).append(name)
    assert len(kinds) >= 3
    for kind, names in kinds.items():
        lost = {name: np.full_like(tensors[name], neutral_value(case["config"], name)) for name in names}
        assert error_of(converted(tmp_path, case, tensors | lost), case["transformers"]) > case["tolerance"], kind


@cases_with("transformers")
def test_a_wrong_window_rotation_or_scale_would_be_noticed(case, tmp_path):
    unnoticed = [
        setting.rpartition(".")[2]
        for setting, config in wrong_configs(case["config"])
        if error_of(converted(tmp_path, case, config=config), case["transformers"]) < case["tolerance"]
    ]
    # LongRoPE uses one of its two lists.
    assert unnoticed in ([["short_factor"], ["long_factor"]] if "longrope" in str(case["config"]) else [[]])


@cases_with("transformers")
def test_a_quantised_copy_speculates_to_the_same_reply(case, tmp_path):
    file = converted(tmp_path, case, tensor_type="q4_k_m")
    asked = ["--cold", "-n", 24, "--temp", 0, "one two one two one"]
    [plain] = replies(file, "--drafters", "none", *asked)
    [drafted] = replies(file, "--tree-size", 6, "-md", file, "--draft-passes", 1, *asked)  # a reply may not repeat
    assert drafted["ids"] == plain["ids"]
    assert drafted["timings"]["draft_n"] > 0


@cases_with("mtp_chains")
def test_the_prediction_head_guesses_what_the_reference_does(case, tmp_path):
    tensors = tensors_of(case)
    sure_and_printable = np.zeros_like(tensors["lm_head.weight"])
    sure_and_printable[PRINTABLE] = 30 * tensors["lm_head.weight"][PRINTABLE]
    file = converted(tmp_path, case, tensors | {"lm_head.weight": sure_and_printable})
    for length, chain in zip(MTP_PROMPTS, case["mtp_chains"], strict=True):
        body = {"messages": [{"role": "user", "content": bytes(TEXT[:length]).decode()}], "show_drafts": True}
        with serve(file, "--cold", "--drafters", "mtp", "--tree-size", 3, "--draft-passes", 3) as server:
            events = server.events("/v1/chat/completions", body | {"temperature": 0, "max_tokens": 8})
        tree = next(event["hunch"]["tree"] for event in events if "tree" in event.get("hunch", {}))
        assert [(node["text"], node["parent"]) for node in tree] == list(zip(chain, range(-1, 3), strict=True))
