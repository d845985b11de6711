"""A small checkpoint for each layout of the published drafters, for drafter_references.py and the tests."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from family_cases import CASES as FAMILIES
from family_cases import GEMMA4, layer_types, small
from seeded_checkpoint import VOCABULARY, Config, Shapes, Tensors, seeded_tensors, write_safetensors

CONTEXTS = (76, 41, 2)  # lengths of the text, with the anchor
DEPTH = 3  # rows after each: the anchor's, and those of the text's next tokens
SHORT_VOCABULARY = 100

TARGETS = {
    "qwen3": small("Qwen3ForCausalLM", "qwen3", head_dim=32, rope_theta=1000.0, num_hidden_layers=8),
    # Its last layers read earlier caches, and each has an embedding of its own.
    "gemma4-small": FAMILIES["gemma4-small"].config,
    # The keys of its full layers are their values too.
    "gemma4-large": small("Gemma4ForCausalLM", "gemma4_text", **GEMMA4, **layer_types("sfssf"))
    | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    "gemma4-unified": FAMILIES["gemma4-unified"].config,
}


@dataclass
class Case:
    target: str
    config: Config
    maker: str  # the code that is the reference
    # For a layout that the maker cannot read: its own settings for the same drafter, and what the checkpoint lacks.
    meaning: Config = field(default_factory=dict)
    lacks: tuple[str, ...] = ()
    llama_cpp_converts: bool = False
    depth: int = DEPTH


def layer(model_type: str, **settings: object) -> Config:
    config = small("", model_type, head_dim=32, num_hidden_layers=1, rope_theta=500.0, hidden_act="silu") | settings
    return {key: value for key, value in config.items() if key != "architectures"}


def speculators(kind: str, class_name: str, backbone: Config, **settings: object) -> Config:
    named = {"architectures": [class_name], "speculators_model_type": kind, "draft_vocab_size": SHORT_VOCABULARY}
    return named | {"transformer_layer_config": backbone} | settings


def eagle3(backbone: Config, **settings: object) -> Config:
    return speculators("eagle3", "Eagle3Speculator", backbone, **settings)


def assistant(class_name: str, target: str, **settings: object) -> Config:
    text = {key: value for key, value in TARGETS[target].items() if key != "architectures"} | layer_types("ssf")
    text |= {"hidden_size": 32, "num_kv_shared_layers": 3, "use_double_wide_mlp": False}
    text |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0}
    model_type = text["model_type"].replace("_text", "_assistant")
    named = {"architectures": [class_name], "model_type": model_type, "backbone_hidden_size": 64}
    return named | {"text_config": text} | settings


TAPS = "eagle_aux_hidden_state_layer_ids"
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 32}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "truncate": False}
DFLASH2 = {"block_size": 5, "mask_token_id": 257, "conv_group_size": 16, "selector_rank": 16, "selector_top_k": 12}
WINDOWS = layer_types("sf") | {"use_sliding_window": True}

CASES = {
    "eagle3-first": Case(
        "qwen3",
        layer("llama", rope_scaling=LLAMA3)
        | {"architectures": ["LlamaForCausalLM"], "draft_vocab_size": SHORT_VOCABULARY},
        "eagle3",
        eagle3(layer("llama", rope_scaling=LLAMA3)),
        lacks=("embed_tokens.weight",),
        llama_cpp_converts=True,
    ),
    "eagle3-specforge": Case(
        "qwen3",
        layer("llama")
        | {"architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": SHORT_VOCABULARY}
        | {"eagle_config": {TAPS: [1, 2, 5], "use_aux_hidden_state": True}, "fc_norm": True, "norm_output": True},
        "eagle3",
        eagle3(layer("llama"), fc_norm=True, norm_output=True, **{TAPS: [2, 3, 6]}),
        lacks=("embed_tokens.weight",),
    ),
    "eagle3-modelopt": Case(
        "qwen3",
        layer("llama", rope_scaling=YARN)
        | {"architectures": ["LlamaForCausalLMEagle3"], "eagle_config": {TAPS: [4, 6, 8], "norm_before_fc": True}},
        "eagle3",
        eagle3(layer("llama", rope_scaling=YARN), draft_vocab_size=VOCABULARY, norm_before_fc=True) | {TAPS: [4, 6, 8]},
        lacks=("embed_tokens.weight", "lm_head.weight"),
    ),
    "eagle3-speculators": Case(
        "qwen3",
        eagle3(layer("llama"), norm_before_residual=True, norm_before_fc=True, **{TAPS: [1, 3, 6]}),
        "eagle3",
        llama_cpp_converts=True,
    ),
    # Its training code slides the window only for the first guess, and the engines do for each.
    "eagle3-deep": Case(
        "qwen3",
        eagle3(layer("qwen3", attention_bias=True, sliding_window=8, **WINDOWS), **{TAPS: [2, 4, 5, 7]}),
        "eagle3",
        depth=1,
    ),
    "dflash2": Case(
        "qwen3",
        layer("qwen3", sliding_window=8, **WINDOWS)
        | {"architectures": ["DFlash2DraftModel"], "num_target_layers": 8, "is_causal": False}
        | {
            "dflash_config": DFLASH2
            | {"conv_kernel_size": 2, "target_layer_ids": [1, 3, 5]}
            | {"output_multiplier": 2.0, "final_logit_softcapping": 12.0, "input_embedding_scale": 2.0}
        },
        "dflash",
        llama_cpp_converts=True,
    ),
    # Its sliding layer is causal, which llama.cpp's converter does not record.
    "dflash2-causal": Case(
        "qwen3",
        layer("qwen3", sliding_window=8, **WINDOWS)
        | {"architectures": ["DFlash2DraftModel"], "num_target_layers": 8}
        | {"dflash_config": DFLASH2 | {"conv_kernel_size": 2, "target_layer_ids": [2, 5]}},
        "dflash",
    ),
    # The window is longer than the text, since its training code measures it from the anchor.
    "dflash2-speculators": Case(
        "qwen3",
        speculators("dflash2", "DFlash2DraftModel", layer("qwen3", sliding_window=128, **WINDOWS), **DFLASH2)
        | {"draft_vocab_size": VOCABULARY, "conv_kernel_size": 3, "aux_hidden_state_layer_ids": [2, 6]}
        | {"sliding_window_non_causal": True, "sample_from_anchor": True},
        "dflash2",
        lacks=("embed_tokens.weight", "lm_head.weight"),
    ),
    "assistant-centroids": Case(
        "gemma4-small",
        assistant("Gemma4AssistantForCausalLM", "gemma4-small", use_ordered_embeddings=True)
        | {"num_centroids": 13, "centroid_intermediate_top_k": 3},
        "assistant",
        llama_cpp_converts=True,
    ),
    "assistant-large": Case(
        "gemma4-large", assistant("Gemma4AssistantForCausalLM", "gemma4-large"), "assistant", llama_cpp_converts=True
    ),
    "assistant-unified": Case(
        "gemma4-unified",
        assistant("Gemma4UnifiedAssistantForCausalLM", "gemma4-unified"),
        "assistant",
        llama_cpp_converts=True,
    ),
}


def drafter_tensors(shapes: Shapes) -> Tensors:
    tensors = seeded_tensors({"model_type": ""}, shapes)
    shuffled = np.random.RandomState(0).permutation(VOCABULARY)
    kept = np.sort(shuffled[:SHORT_VOCABULARY])
    special = {
        "d2t": kept - np.arange(SHORT_VOCABULARY),
        "t2d": np.isin(np.arange(VOCABULARY), kept),
        "masked_embedding.token_ordering": shuffled,
    }
    for name, values in tensors.items():
        if name.endswith("base_kernel"):
            values[:, 0] += 1  # training starts from the identity
        if name.startswith("fc_norm"):
            values += 1
    return tensors | {name: values for name, values in special.items() if name in tensors}


def write_drafter(folder: Path, case: Case, config: Config, tensors: Tensors) -> Path:
    """From the tensors as the maker names them."""
    layer_name = "midlayer." if case.maker == "eagle3" and case.meaning else "layers.0."
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_safetensors(folder / "model.safetensors", {k.replace("layers.0.", layer_name): v for k, v in tensors.items()})
    return folder
