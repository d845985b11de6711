"""Ollama's own forms of GGUF files give what llama.cpp's form of the same model gives (docs/local-models.md)."""

import json

import numpy as np
import ollama_files as ollama
import pytest
from conftest import hunch, replies
from ollama_files import BYTE, CONTROL, NORMAL, UNUSED, USER_DEFINED, File
from seeded_checkpoint import digest_of_tensors, seeded_tensors, write_adapter
from stages import Stage
from test_families import CASES, converted, log_probs_of, tensors_of

import gguf

FORMS = {
    "gemma4-small": ("gemma4-small", ollama.gemma4),
    "gemma4-moe": ("gemma4-moe", ollama.gemma4),
    "mistral3": ("mistral3", ollama.mistral3),
    "gptoss": ("gpt-oss-mxfp4", ollama.gptoss),
    "first-gptoss": ("gpt-oss-mxfp4", lambda config, tensors: ollama.gptoss(config, tensors, is_first=True)),
    "qwen35": ("qwen35", ollama.qwen35),
    "qwen35moe": ("qwen35moe", ollama.qwen35),
}


def form(name):
    case, convert = FORMS[name]
    return convert(CASES[case]["config"], tensors_of(CASES[case]))


def rewritten(file):
    """What hunch reads in a file, as it writes it out again."""
    result = hunch("convert", file, "-o", file.with_name("standard.gguf"), "--type", "f32")
    assert result.returncode == 0, result.stderr
    return file.with_name("standard.gguf")


def keys_of(file):
    return {name: field.contents() for name, field in gguf.GGUFReader(file).fields.items()}


def expect_same(folder, file, case, config=None, tensors=None):
    standard = converted(folder / "standard", CASES[case], tensors, config)
    assert np.array_equal(log_probs_of(file.write(folder / "ollama.gguf")), log_probs_of(standard))
    return standard


@pytest.mark.parametrize("name", FORMS)
def test_a_file_has_the_tensors_and_log_probabilities_of_llama_cpps(name, tmp_path):
    case = FORMS[name][0]
    standard = expect_same(tmp_path, form(name), case)
    copy = rewritten(tmp_path / "ollama.gguf")
    assert digest_of_tensors(copy) == CASES[case]["llama_cpp_tensors"]  # with those of the prediction head
    assert np.array_equal(log_probs_of(copy), log_probs_of(standard))
    ours, theirs = (json.loads(hunch("info", "--json", each).stdout) for each in (tmp_path / "ollama.gguf", standard))
    for field in ("architecture", "parameters", "types", "layers", "drafter"):
        assert ours[field] == theirs[field]
    assert ours["memory"]["weights"] == theirs["memory"]["weights"]


def test_the_smallest_gemma3_has_no_cap_on_its_logits(tmp_path):
    config, tensors = CASES["gemma3"]["config"] | {"rope_scaling": None}, tensors_of(CASES["gemma3"])
    file = ollama.gemma3(config, tensors)
    expect_same(tmp_path, file, "gemma3", config)
    later = file.changed({"rope.global.freq_base": None, "rope.freq_base": config["rope_theta"]})  # which means its cap
    expect_same(tmp_path, later, "gemma3", config | {"final_logit_softcapping": 30.0})


@pytest.mark.parametrize("spare", ["token", "rows"])
def test_gemma3_with_images_gets_its_rope_and_one_size_of_vocabulary(spare, tmp_path):
    config = CASES["gemma3"]["config"] | {"num_hidden_layers": 34, "rope_theta": 1e6}
    shapes = {name: values.shape for name, values in tensors_of(CASES["gemma3"]).items()}
    shapes |= {name.replace(".0.", f".{n}."): shape for name, shape in shapes.items() for n in range(34)}
    tensors = seeded_tensors(config, shapes)
    file = ollama.gemma3(config, tensors, has_images=True)
    if spare == "rows":
        file.tensors["token_embd.weight"] = np.pad(file.tensors["token_embd.weight"], ((0, 63), (0, 0)))
    else:
        for key, value in {"tokens": "<image_soft_token>", "scores": -1000.0, "token_type": USER_DEFINED}.items():
            file.keys[f"tokenizer.ggml.{key}"].append(value)
    expect_same(tmp_path, file, "gemma3", config, tensors)


def test_gemma4s_earlier_names(tmp_path):
    file = form("gemma4-moe").changed({"attention.head_count_kv": 2, "attention.global_head_count_kv": 1})
    earlier = {"post_attention_norm": "attn_post_norm", "post_ffw_norm": "ffn_post_norm", "ffn_norm": "ffn_pre_norm"}
    earlier |= {"pre_ffw_norm": "ffn_pre_norm", "layer_output_scale.weight": "layer_scalar"}
    earlier |= {"ffn_down_exps.scale": "ffn_gate_inp.per_expert_scale"}
    for new, old in earlier.items():
        file.tensors = {name.replace(new, old): values for name, values in file.tensors.items()}
    expect_same(tmp_path, file, "gemma4-moe")


def test_mistrals_earlier_keys(tmp_path):
    yarn = ("type", "factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim")
    first = form("mistral3").changed({f"rope.scaling.{name}": None for name in yarn})
    expect_same(tmp_path, first, "mistral3")

    small = first.changed({"rope.scaling_beta": None, "rope.scaling.original_context_length": None})
    config = CASES["mistral3"]["config"] | {"rope_parameters": {"rope_type": "default", "rope_theta": 1000.0}}
    expect_same(tmp_path, small.changed({"rope.dimension_count": 8}), "mistral3", config)
    zeros = {"rope.scaling.factor": 0.0, "rope.scaling.beta_fast": 0.0, "rope.scaling.type": "default"}
    expect_same(tmp_path, small.changed(zeros), "mistral3", config)


def test_the_first_gptoss_with_biases_in_bf16_and_experts_without_a_suffix(tmp_path):
    case = CASES["gpt-oss-mxfp4"]
    tensors = {
        name: (values.view(np.uint32) & 0xFFFF0000).view(np.float32) if name.endswith("_bias") else values
        for name, values in tensors_of(case).items()
    }
    file = ollama.gptoss(case["config"], tensors, is_first=True)
    file.tensors = {
        name.replace("_exps.weight", "_exps"): np.uint16(v.view(np.uint32) >> 16) if "_exps.bias" in name else v
        for name, v in file.tensors.items()
    }
    expect_same(tmp_path, file, "gpt-oss-mxfp4", tensors=tensors)


def test_qwens_recurrent_layers_are_those_without_key_heads(tmp_path):
    expect_same(tmp_path, form("qwen35").changed({"full_attention_interval": 2}), "qwen35")


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_the_prediction_head_drafts_as_it_does_from_the_standard_file(name, tmp_path):
    flags = ("--cold", "--raw", "--drafters", "mtp", "--tree-size", 24, "--draft-passes", 2, "-s", 1, "-n", 24, "one")
    [ours], [theirs] = (
        replies(f, *flags) for f in (form(name).write(tmp_path / "o"), converted(tmp_path, CASES[name]))
    )
    assert ours["ids"] == theirs["ids"]
    assert ours["timings"]["drafters"] == theirs["timings"]["drafters"]
    assert ours["timings"]["draft_n"] > 0


def test_an_adapter_merges_into_the_translated_tensors(tmp_path):
    halves = {"q_proj.lora_A": [2, 64], "q_proj.lora_B": [128, 2]}
    shapes = {f"base_model.model.model.layers.0.self_attn.{name}.weight": shape for name, shape in halves.items()}
    adapter = write_adapter(tmp_path / "adapter", {"peft_type": "LORA", "r": 2, "lora_alpha": 2}, shapes)
    bases = (form("first-gptoss").write(tmp_path / "o"), converted(tmp_path, CASES["gpt-oss-mxfp4"]))
    flags = ("--cold", "--raw", "--top-logprobs", 3, "-n", 3, "-s", 1, "one")
    ours, theirs = (replies(base, "--lora", adapter, *flags)[0]["top_logprobs"] for base in bases)
    assert ours == theirs != replies(bases[0], *flags)[0]["top_logprobs"]
    with Stage(None) as stage:
        assert replies(bases[0], "--lora", adapter, "--stage", stage.join, *flags)[0]["top_logprobs"] == ours


def test_a_stage_runs_it(tmp_path):
    file = form("first-gptoss").write(tmp_path / "m.gguf")
    flags = ("--cold", "--raw", "--top-logprobs", 3, "-n", 3, "-s", 1, "-t", 1, "one")
    with Stage(file) as stage:
        [split] = replies(file, "--stage", stage.join, "--layers", "1,1", *flags)
    assert split["top_logprobs"] == replies(file, *flags)[0]["top_logprobs"]


@pytest.mark.parametrize("name", FORMS)
def test_a_stage_without_a_model_is_sent_it(name, tmp_path):
    file = form(name).write(tmp_path / "m.gguf")
    flags = ("--cold", "--raw", "--top-logprobs", 3, "-n", 3, "-s", 1, "-t", 1, "one")
    with Stage(None) as stage:
        [split] = replies(file, "--stage", stage.join, "--layers", 1, *flags)
    assert split["top_logprobs"] == replies(file, *flags)[0]["top_logprobs"]


ONES = np.ones(64, np.float32)


@pytest.mark.parametrize(
    ("name", "keys", "tensors", "cause"),
    [
        ("mistral3", {}, {"blk.0.attn_sub_norm.weight": ONES}, "blk.0.attn_sub_norm.weight"),
        ("qwen35", {}, {"mtp.gate.weight": ONES}, "mtp.gate.weight"),
        ("qwen35", {"ssm.v_head_reordered": False}, {}, "ssm.v_head_reordered"),
        ("qwen35", {}, {"blk.0.ssm_dt.bias": ONES}, "blk.0.ssm_dt.bias under two names"),
        ("qwen35moe", {}, {"mtp.layers.0.mlp.experts.3.up_proj.weight": ONES}, "experts.3.up_proj.weight differs"),
        ("gptoss", {}, {"v.patch_embd.weight": ONES}, "v.patch_embd.weight"),
        ("first-gptoss", {"attention.head_count_kv": 4}, {}, "blk.0.attn_qkv.weight does not fit"),
        ("first-gptoss", {}, {"blk.0.ffn_gate_up_exps.bias": ONES}, "ffn_gate_up_exps.bias does not hold"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(name, keys, tensors, cause, tmp_path):
    result = hunch("info", form(name).changed(keys, tensors).write(tmp_path / "m.gguf"))
    assert result.returncode in (4, 5)
    assert cause in result.stderr


def test_the_retired_type_is_mxfp4_only_in_ollamas_gptoss(tmp_path):
    file = form("first-gptoss")
    file.architecture = "gpt-oss"
    assert "unsupported tensor type" in hunch("info", file.write(tmp_path / "m.gguf")).stderr


BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def tokenized(file, text):
    result = hunch("tokenize", "-m", file, "--ids", text)
    assert result.returncode == 0, result.stderr
    tokens = keys_of(file)["tokenizer.ggml.tokens"]
    return [tokens[each] for each in json.loads(result.stdout)]


def test_gemma3s_tokenizer_adds_no_space_and_finds_its_whole_pieces(tmp_path):
    tokens = ["<pad>", "<eos>", "<bos>", "<unused0>", "\n\n", "▁▁", "<table>", *BYTES, "▁a", "▁", "a", "\t\t"]
    types = [CONTROL] * 3 + [NORMAL] * 4 + [BYTE] * 256 + [NORMAL] * 4
    keys = {"model": "llama", "pre": "default", "tokens": tokens, "token_type": types, "scores": [0.0] * len(tokens)}
    keys |= {"bos_token_id": 2, "eos_token_id": 1, "add_padding_token": False}
    file = File("gemma3", {f"tokenizer.ggml.{name}": value for name, value in keys.items()}, {}).write(tmp_path / "m")
    found = ["<bos>", "a", "▁a", "<table>", "▁▁", "a", "\n\n", "\t\t", "<unused0>"]
    assert tokenized(file, "a a<table>  a\n\n\t\t<unused0>") == found


def test_gemma4s_tokenizer_merges_by_rank_and_has_bytes(tmp_path):
    tokens = ["<pad>", "<eos>", "<bos>", "<|channel>", "<|turn>", *BYTES, "a", "b", "c", "ab", "bc"]
    keys = {"model": "llama", "pre": "gemma4", "tokens": tokens, "token_type": [CONTROL] * 5 + [NORMAL] * 261}
    keys |= {"scores": [float(n) for n in range(266)], "merges": ["a b", "b c"], "bos_token_id": 2}
    file = File("gemma4", {f"tokenizer.ggml.{name}": value for name, value in keys.items()}, {"x": ONES})
    assert tokenized(file.write(tmp_path / "m"), "abcé") == ["<bos>", "ab", "c", "<0xC3>", "<0xA9>"]
    types = keys_of(rewritten(tmp_path / "m"))["tokenizer.ggml.token_type"]
    assert types == [CONTROL] * 3 + [USER_DEFINED, CONTROL] + [BYTE] * 256 + [NORMAL] * 5


def test_padding_is_no_token_that_a_text_can_spell(tmp_path):
    keys = ollama.vocabulary()
    keys["tokenizer.ggml.tokens"] += ["<think>", "<|fim_pad|>", "[PAD0]", "[PAD1]"]
    keys["tokenizer.ggml.token_type"] += [USER_DEFINED] * 4
    standard = keys_of(rewritten(File("qwen35", keys, {"x": ONES}).write(tmp_path / "m")))
    assert standard["tokenizer.ggml.tokens"][-2:] == ["[PAD262]", "[PAD263]"]
    assert standard["tokenizer.ggml.token_type"][-4:] == [USER_DEFINED, CONTROL, UNUSED, UNUSED]


@pytest.mark.parametrize(("name", "pre"), [("mistral3", "tekken"), ("gptoss", "gpt-4o"), ("qwen35", "qwen35")])
def test_a_family_gets_its_pre_tokenizer(name, pre, tmp_path):
    assert keys_of(rewritten(form(name).write(tmp_path / "m")))["tokenizer.ggml.pre"] == pre


def translated(folder, architecture, keys, tensors):
    """The architecture, its keys, and the tensors' shapes."""
    tensors = {name: np.ones(shape, np.float32) for name, shape in tensors.items()}
    file = rewritten(File(architecture, ollama.vocabulary() | keys, tensors).write(folder / "m.gguf"))
    keys = keys_of(file)
    name = keys["general.architecture"]
    shapes = {tensor.name: tensor.data.shape for tensor in gguf.GGUFReader(file).tensors}
    return name, {key.removeprefix(f"{name}."): value for key, value in keys.items()}, shapes


def test_glm4moelite_is_deepseek2(tmp_path):
    widths = ("key_length", "value_length", "key_length_mla", "value_length_mla", "head_count_kv")
    keys = {f"attention.{name}": value for name, value in zip(widths, (256, 192, 576, 512, 20), strict=True)}
    name, keys, _ = translated(tmp_path, "glm4moelite", keys | {"tokenizer.ggml.eos_token_ids": [5, 6, 7]}, {"x": 1})
    assert (name, [keys[f"attention.{each}"] for each in widths]) == ("deepseek2", [576, 512, 256, 192, 1])
    assert [keys[f"tokenizer.ggml.{role}_token_id"] for role in ("eot", "eom")] == [6, 7]


@pytest.mark.parametrize(("experts", "groups"), [(160, [8, 3]), (256, [8, 4]), (384, [None, None])])
def test_deepseek_gets_its_groups_of_experts_and_kimi_none(experts, groups, tmp_path):
    _, keys, _ = translated(tmp_path, "deepseek2", {"expert_count": experts}, {"x": 1})
    assert [keys.get("expert_group_count"), keys.get("expert_group_used_count")] == groups


def test_nemotrons_names(tmp_path):
    tensors = {"blk.1.ffn_latent_in.weight": (32, 64), "blk.1.ffn_latent_out.weight": (64, 32)}
    tensors |= {"mtp.layers.0.enorm.weight": 64, "v.patch_embd.weight": 64, "a.blk.0.attn_q.weight": 64}
    name, keys, shapes = translated(tmp_path, "nemotron_h_omni", {"expert_count": 8}, tensors)
    assert (name, keys["expert_count"], keys["moe_latent_size"]) == ("nemotron_h_moe", 8, 32)
    assert shapes == {"blk.1.ffn_latent_down.weight": (32, 64), "blk.1.ffn_latent_up.weight": (64, 32)}


def test_nemotrons_prediction_head_is_one_more_block(tmp_path):
    first = {"enorm": "nextn.enorm", "hnorm": "nextn.hnorm", "eh_proj": "nextn.eh_proj", "attn_norm": "attn_norm"}
    second = {"attn_norm": "post_attention_norm", "final_layernorm": "nextn.shared_head_norm"}
    second |= {"ffn_latent_in": "ffn_latent_down"}
    names = {
        f"{n}.{old}": new
        for n, layer in enumerate((first | {"attn_q": "attn_q"}, second))
        for old, new in layer.items()
    }
    tensors = {f"mtp.layers.{old}.weight": (size,) for size, old in enumerate(names, 1)}
    tensors |= {f"mtp.layers.1.mixer.experts.{n}.up_proj.weight": (8, 32) for n in range(3)}
    keys = {"block_count": 3, "attention.head_count_kv": [0, 2, 0], "feed_forward_length": [0, 0, 8]}
    _, keys, shapes = translated(tmp_path, "nemotron_h_moe", keys, tensors)
    assert shapes.pop("blk.3.ffn_up_exps.weight") == (3, 8, 32)
    assert shapes == {f"blk.3.{new}.weight": (size,) for size, new in enumerate(names.values(), 1)}
    assert (keys["block_count"], keys["nextn_predict_layers"]) == (4, 1)
    assert (keys["attention.head_count_kv"], keys["feed_forward_length"]) == ([0, 2, 0, 2], [0, 0, 8, 8])


def test_lfm2s_names(tmp_path):
    tensors = {"output_norm.weight": 64, "blk.0.ffn_gate.weight": (96, 64)}
    _, keys, shapes = translated(tmp_path, "lfm2", {"feed_forward_length": 144}, tensors)
    assert (keys["feed_forward_length"], keys["tokenizer.ggml.pre"]) == (96, "lfm2")
    assert shapes.keys() == {"token_embd_norm.weight", "blk.0.ffn_gate.weight"}


def test_the_first_llama3_gets_its_pre_tokenizer(tmp_path):
    tokens = [*map(str, range(128009)), "<|eot_id|>"]
    file = File("llama", {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.tokens": tokens}, {"x": ONES})
    assert b"llama-bpe" in rewritten(file.write(tmp_path / "m.gguf")).read_bytes()
