"""Each family against what transformers and llama.cpp computed for the same seeded weights (docs/models.md)."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT, hunch, replies, serve
from family_cases import CASES as NAMED
from seeded_checkpoint import (
    FP8,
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
    "topk_group": lambda count: count + (count > 1),
    "routed_scaling_factor": lambda factor: factor / 2,
    "compress_rope_theta": lambda base: 2 * base,
    "swiglu_limit": lambda limit: 2 * limit,
    "hc_sinkhorn_iters": lambda _: 1,
    "index_topk": lambda count: count // 2,
    "indexer_budget": lambda count: count - 4,
    "qk_scale_factor": lambda factor: 2 * factor,
    "output_multiplier": lambda factor: 2 * factor,
    "embedding_multiplier": lambda factor: 2 * factor,
    "residual_multiplier": lambda factor: 2 * factor,
    "attention_multiplier": lambda factor: 2 * factor,
    "logits_scaling": lambda factor: 2 * factor,
}


def cases_with(field):
    return pytest.mark.parametrize("case", [pytest.param(c, id=name) for name, c in CASES.items() if field in c])


def head_of(case):
    return next(NAMED[name].head for name in CASES if CASES[name] is case)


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


def with_keys(file, keys, joins=False, edit=lambda tensors: None):
    """A copy with other keys for its architecture. It `joins` matrices as llama.cpp's converter may."""
    reader = gguf.GGUFReader(file)
    writer = gguf.GGUFWriter(file.with_name("keys.gguf"), reader.fields["general.architecture"].contents())
    tokenizer = {k: [f.types[-1].name, f.contents()] for k, f in reader.fields.items() if k.startswith("tokenizer.")}
    for key, (kind, value) in (tokenizer | keys).items():
        types = [gguf.GGUFValueType.ARRAY] * isinstance(value, list) + [gguf.GGUFValueType[kind]]
        writer.add_key_value(key, value, *types)
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    edit(tensors)
    for name in [name for name in tensors if joins and ".attn_v." in name]:
        parts = [tensors.pop(name.replace("_v.", f"_{part}.")) for part in "qkv"]
        tensors[name.replace("_v.", "_qkv.")] = np.concatenate(parts)
    for first, second, joint in [
        ("attn_qkv", "attn_gate", "attn_qkv_gate"),
        ("ssm_beta", "ssm_alpha", "ssm_beta_alpha"),
    ]:
        for name in [name for name in tensors if joins and f".{first}." in name]:
            if name.replace(first, "ssm_out") in tensors:
                tensors[name.replace(first, joint)] = np.concatenate(
                    [tensors.pop(name), tensors.pop(name.replace(first, second))]
                )
    for name, data in tensors.items():
        writer.add_tensor(name, data, raw_dtype=gguf.GGMLQuantizationType.MXFP4 if data.dtype == np.uint8 else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file.with_name("keys.gguf")


def wrong_configs(config):
    for key, value in config.items():
        if key == "num_experts_per_tok" and "num_hash_layers" in config:  # a table's shape repeats it
            continue
        if key == "index_topk" and value >= len(TEXT) // 4:  # every block is taken
            continue
        if isinstance(value, dict):
            yield from ((f"{key}.{name}", config | {key: inner}) for name, inner in wrong_configs(value))
        elif key in WRONG_SETTINGS and value and WRONG_SETTINGS[key](value) != value:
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
    head = head_of(case).prefix if head_of(case) else "mtp."
    kinds = {}
    for name, values in tensors.items():
        is_gate = re.search(r"gate\.weight|router|in_proj_[abz]\.", name)
        if (
            values.dtype == np.float32
            and (values.ndim == 1 or name.endswith("bias") or is_gate)
            and not name.startswith(head)
        ):
            kinds.setdefault(re.sub(r"\.\d+\.", ".N.", name), []).append(name)
    if case["config"].get("index_topk", 0) >= len(TEXT) // 4:  # every block is taken
        kinds = {kind: names for kind, names in kinds.items() if ".indexer." not in kind}
    if case["config"].get("n_routed_experts", -1) == case["config"].get("num_experts_per_tok"):  # or every expert
        del kinds["layers.N.ffn.gate.bias"]  # which counts only for the choice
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


def test_an_early_latent_file_gives_the_same(tmp_path):
    """It has the matrices of keys and values as one, and says nothing of the latent row's width."""
    case = CASES["deepseek3"]
    keys = {key: value for key, value in case["llama_cpp_keys"].items() if not key.endswith("_mla")}
    for name in ("key_length", "value_length"):
        keys[f"deepseek2.attention.{name}"] = case["llama_cpp_keys"][f"deepseek2.attention.{name}_mla"]

    def join(tensors):
        for name in [name for name in tensors if "attn_k_b" in name]:
            both = np.concatenate([tensors.pop(name).transpose(0, 2, 1), tensors.pop(name.replace("k_b", "v_b"))], 1)
            tensors[name.replace("k_b", "kv_b")] = both.reshape(-1, both.shape[-1])

    assert error_of(with_keys(converted(tmp_path, case), keys, edit=join), case["transformers"]) < case["tolerance"]


def test_a_latent_file_may_hold_both_forms(tmp_path):
    """As ik_llama.cpp's converter writes it, with the heads' matrices as one."""
    case = CASES["deepseek3"]

    def add_joint(tensors):
        for name in [name for name in tensors if "attn_k_b" in name]:
            tensors[name.replace("k_b", "kv_b")] = np.ones((32, 32), np.float32)
            for half in (name, name.replace("k_b", "v_b")):
                tensors[half] = tensors[half].reshape(-1, tensors[half].shape[-1])

    file = with_keys(converted(tmp_path, case), case["llama_cpp_keys"], edit=add_joint)
    assert error_of(file, case["transformers"]) < case["tolerance"]


def e4m3(codes):
    sign, exponent, fraction = 1 - 2.0 * (codes >> 7), (codes >> 3 & 15).astype(int), (codes & 7) / 8
    return sign * np.where(exponent == 0, fraction * 2.0**-6, (1 + fraction) * 2.0 ** (exponent - 7))


FP8_ROWS = {"quant_method": "compressed-tensors", "config_groups": {"0": {"weights": {"type": "float", "num_bits": 8}}}}


@pytest.mark.parametrize(
    ("name", "method", "suffix", "block"),
    [
        ("deepseek3", {"quant_method": "fp8", "weight_block_size": [32, 64]}, "_scale_inv", (32, 64)),
        ("mistral3", {"quant_method": "fp8", "activation_scheme": "static"}, "_scale_inv", None),
        ("qwen3moe", FP8_ROWS, "_scale", (1, 1024)),
        ("nemotron-h", {"quant_method": "modelopt", "quant_algo": "FP8"}, "_scale", None),
    ],
)
def test_fp8_weights_are_those_that_their_scales_give(name, method, suffix, block, tmp_path):
    case, random = CASES[name], np.random.RandomState(0)
    packed, meant = tensors_of(case), tensors_of(case)
    for each in [each for each in meant if "_proj" in each and meant[each].ndim == 2]:
        rows, columns = meant[each].shape
        codes = (random.randint(0, 127, (rows, columns)) + 128 * random.randint(0, 2, (rows, columns))).astype(np.uint8)
        shape = (-(-rows // block[0]), -(-columns // block[1])) if block else ()
        scales = random.uniform(1e-4, 1e-3, shape).astype(np.float32)
        spread = scales.repeat(block[0], 0).repeat(block[1], 1)[:rows, :columns] if block else scales
        meant[each] = e4m3(codes).astype(np.float32) * spread
        packed |= {each: codes.view(FP8), each + suffix: scales, each.replace("weight", "input_scale"): scales}
    config = case["config"] | {"quantization_config": method}
    assert digest_of_tensors(converted(tmp_path / "a", case, packed, config)) == digest_of_tensors(
        converted(tmp_path / "b", case, meant)
    )

    unscaled = {each: values for each, values in packed.items() if not each.endswith(suffix)}
    result = hunch(
        "convert", write_checkpoint(tmp_path / "c", config, unscaled, case["wrapper"]), "-o", tmp_path / "c.gguf"
    )
    assert "has no scale for" in result.stderr


def deepseek4_head_file(folder, case, tensors):
    """As llama.cpp's converter writes it with --mtp: one more layer, without the others."""
    own = {name.removeprefix("mtp.0."): values for name, values in tensors.items() if name.startswith("mtp.")}
    fusion = {name: own.pop(f"{name}.weight") for name in ("enorm", "hnorm", "e_proj", "h_proj", "norm")}
    fusion["eh_proj"] = np.concatenate([fusion.pop("e_proj"), fusion.pop("h_proj")], 1)
    fusion["shared_head_norm"] = fusion.pop("norm")
    longer = tensors | {name if "hc_head" in name else f"layers.4.{name}": values for name, values in own.items()}
    types = [*case["config"]["layer_types"], "sliding_attention"]
    file = converted(folder, case, longer, case["config"] | {"num_hidden_layers": 5, "layer_types": types})
    fields = gguf.GGUFReader(file).fields
    keys = {key: [f.types[-1].name, f.contents()] for key, f in fields.items() if key.startswith("deepseek4.")}

    def keep_head(all_tensors):
        for name in [name for name in all_tensors if re.match(r"blk\.[0-3]\.", name)]:
            del all_tensors[name]
        all_tensors.update({f"blk.4.nextn.{name}.weight": values for name, values in fusion.items()})

    return with_keys(file, keys | {"deepseek4.nextn_predict_layers": ["UINT32", 1]}, edit=keep_head)


@cases_with("mtp_chains")
def test_the_prediction_head_guesses_what_the_reference_does(case, tmp_path):
    tensors = tensors_of(case)
    for name in [name for name in tensors if name.endswith("head.weight")]:
        sure_and_printable = np.zeros_like(tensors[name])
        sure_and_printable[PRINTABLE] = 30 * tensors[name][PRINTABLE]
        tensors[name] = sure_and_printable
    file = converted(tmp_path, case, tensors)
    head = ["-md", deepseek4_head_file(tmp_path / "head", case, tensors)] if case is CASES["deepseek4"] else []
    for length, chain in zip(MTP_PROMPTS, case["mtp_chains"], strict=True):
        body = {"messages": [{"role": "user", "content": bytes(TEXT[:length]).decode()}], "show_drafts": True}
        with serve(file, *head, "--cold", "--drafters", "mtp", "--tree-size", 3, "--draft-passes", 3) as server:
            events = server.events("/v1/chat/completions", body | {"temperature": 0, "max_tokens": 8})
        tree = next(event["hunch"]["tree"] for event in events if "tree" in event.get("hunch", {}))
        assert [(node["text"], node["parent"]) for node in tree] == list(zip(chain, range(-1, 3), strict=True))
