"""A small model of each family, with the quirks of the real ones, and with settings spelled as those spell them."""

from dataclasses import dataclass, field

from seeded_checkpoint import TEXT, VOCABULARY, Config


@dataclass
class Head:
    """How a checkpoint names its prediction head, which transformers runs as a model of the head's layers alone."""

    prefix: str
    layers: dict[str, str]  # the start of each one's names, and that of a layer of the model with the same shapes
    config: Config  # for that model
    token_norm: str
    state_norm: str
    projection: tuple[str, ...]  # one matrix, or its halves for the token and the state
    final_norm: str | None
    copies: dict[str, str] = field(default_factory=dict)  # its own versions of the model's tensors


@dataclass
class Case:
    config: Config
    wrapper: Config | None = None  # as write_checkpoint takes it
    head: Head | None = None
    llama_cpp_keys: dict[str, int] = field(default_factory=dict)  # that llama.cpp infers from the real model's sizes
    llama_cpp_lacks: str = ""  # why it is no reference for this one


def small(class_name: str, model_type: str, **settings: object) -> Config:
    return {
        "architectures": [class_name],
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": VOCABULARY - 1,
    } | settings


def multimodal(class_name: str, model_type: str, rename: tuple[str, str], other_tensor: str) -> Config:
    config = {"architectures": [class_name], "model_type": model_type}
    return {"config": config, "rename": rename, "other_tensor": other_tensor}


def long_rope(pairs: int) -> Config:
    short = [1 + pair / 8 for pair in range(pairs)]
    return {"type": "longrope", "short_factor": short, "long_factor": [1.0 + 2 * pair for pair in range(pairs)]}


def layer_types(letters: str) -> Config:
    names = {"s": "sliding_attention", "f": "full_attention", "l": "linear_attention", "c": "conv"}
    names |= {"m": "mamba", "a": "attention", "i": "compressed_sparse_attention", "h": "heavily_compressed_attention"}
    return {"num_hidden_layers": len(letters), "layer_types": [names[letter] for letter in letters]}


def glm_head(config: Config) -> Head:
    prefix = "model.layers.2."
    copies = {"embed_tokens.weight": "model.embed_tokens.weight", "shared_head.head.weight": "lm_head.weight"}
    names = ("enorm", "hnorm", ("eh_proj",), "shared_head.norm")
    return Head(prefix, {"": "model.layers.1."}, config | {"num_hidden_layers": 1}, *names, copies)


INSIDE = ("model.", "model.language_model.")
OUTSIDE = ("", "language_model.")
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
PHI3 = small("Phi3ForCausalLM", "phi3", rope_theta=10000.0, original_max_position_embeddings=256, sliding_window=None)
QWEN3_EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
QWEN35 = layer_types("lllf") | {
    "head_dim": 64,
    "full_attention_interval": 4,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [3, 3, 2],
    },
}
GEMMA4 = {
    "head_dim": 32,
    "global_head_dim": 64,
    "sliding_window": 8,
    "final_logit_softcapping": 5.0,
    "hidden_activation": "gelu_pytorch_tanh",
    "tie_word_embeddings": True,
    "hidden_size_per_layer_input": 0,
    "num_kv_shared_layers": 0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 10000.0},
    },
}
GPT_OSS = small(
    "GptOssForCausalLM",
    "gpt_oss",
    **layer_types("sf"),
    head_dim=32,
    sliding_window=8,
    num_local_experts=4,
    num_experts_per_tok=2,
    max_position_embeddings=8112,
    # llama.cpp rounds the ends of YaRN's ramp, and the model does not. These put both next to whole numbers.
    rope_theta=10340,
    rope_scaling=YARN
    | {"original_max_position_embeddings": 2028, "beta_fast": 32.0, "beta_slow": 1.0, "truncate": False},
)
QWEN35_HEAD = Head(
    "mtp.",
    {"layers.0.": "model.layers.3."},
    layer_types("f"),
    *("pre_fc_norm_embedding", "pre_fc_norm_hidden", ("fc",), "norm"),
)
MIXER = ("hc_norm", "input_mix_weight_down", "input_mix_weight_up")
QWEN4_HEAD = Head(
    "mtp.",
    {"layers.0.": "model.layers.2."},
    layer_types("f") | {"ple_layer_ids": []},
    *("pre_fc_norm_embedding", "pre_fc_norm_hidden", ("fc_embedding", "fc_hidden"), None),
    {f"hyper_connection_mixer.{name}.weight": f"model.hyper_connection_mixer.{name}.weight" for name in MIXER},
)
ROUTED = {
    "n_routed_experts": 8,
    "n_shared_experts": 1,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "first_k_dense_replace": 1,
    "n_group": 1,
    "topk_group": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.5,
}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 32,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 24,
    "rope_theta": 1000.0,
}
NEMOTRON = small("NemotronHForCausalLM", "nemotron_h", num_hidden_layers=4, head_dim=32, layer_norm_epsilon=1e-6) | {
    "mamba_num_heads": 4,
    "mamba_head_dim": 32,
    "n_groups": 2,
    "ssm_state_size": 16,
    "conv_kernel": 4,
    "chunk_size": 16,
    "time_step_limit": [0.0, float("inf")],
}
NEMOTRON_HEAD = Head(
    "mtp.layers.",
    {"0.": "backbone.layers.2.", "1.": "backbone.layers.3."},
    {"hybrid_override_pattern": "*E", "num_hidden_layers": 2},
    *("0.enorm", "0.hnorm", ("0.eh_proj",), "1.final_layernorm"),
)
LFM2 = layer_types("cfc") | {"conv_L_cache": 3, "norm_eps": 1e-6, "rope_theta": 1000.0, "tie_word_embeddings": True}
GRANITE = {
    "rope_theta": 1000.0,
    "embedding_multiplier": 6.0,
    "residual_multiplier": 0.5,
    "attention_multiplier": 0.125,
    "logits_scaling": 0.8,
}
GRANITE4 = small("GraniteMoeHybridForCausalLM", "granitemoehybrid", **GRANITE, shared_intermediate_size=64) | {
    "mamba_n_heads": 2,
    "mamba_d_head": 64,
    "mamba_expand": 2,
    "mamba_n_groups": 1,
    "mamba_d_state": 16,
    "mamba_d_conv": 4,
    "mamba_chunk_size": 16,
}
DEEPSEEK4_HEAD = Head(
    "mtp.0.",
    {"": "layers.3."},
    layer_types("s") | {"num_hash_layers": 0},
    *("enorm", "hnorm", ("e_proj", "h_proj"), "norm"),
    {name: name for name in ("hc_head_fn", "hc_head_base", "hc_head_scale")},
)
DEEPSEEK4 = {
    key: value for key, value in small("DeepseekV4ForCausalLM", "deepseek_v4").items() if key != "intermediate_size"
} | {
    "num_key_value_heads": 1,
    "head_dim": 64,
    "qk_rope_head_dim": 16,
    "q_lora_rank": 32,
    "o_groups": 2,
    "o_lora_rank": 32,
    "sliding_window": 8,
    "index_n_heads": 8,
    "index_head_dim": 128,
    "index_topk": 13,
    "rope_theta": 100.0,
    "compress_rope_theta": 1000.0,
    "rope_scaling": YARN,
    "hc_mult": 4,
    "hc_sinkhorn_iters": 20,
    "hc_eps": 1e-6,
    "num_hash_layers": 1,
    "n_routed_experts": 8,
    "n_shared_experts": 1,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "scoring_func": "sqrtsoftplus",
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.5,
    "swiglu_limit": 1.5,
}

CASES = {
    "qwen2": Case(small("Qwen2ForCausalLM", "qwen2", rope_theta=1000.0, rope_scaling=YARN, tie_word_embeddings=True)),
    "qwen3": Case(small("Qwen3ForCausalLM", "qwen3", head_dim=32, rope_theta=1000.0)),
    "qwen3moe": Case(
        small("Qwen3MoeForCausalLM", "qwen3_moe", head_dim=32, rope_theta=1000.0, norm_topk_prob=True, **QWEN3_EXPERTS)
    ),
    "mistral-window": Case(
        small("MistralForCausalLM", "mistral", sliding_window=8, rope_theta=1000.0), llama_cpp_lacks="the window"
    ),
    "mixtral": Case(
        small("MixtralForCausalLM", "mixtral", num_local_experts=4, num_experts_per_tok=2, rope_theta=1000.0)
    ),
    "mistral3": Case(
        small(
            "Ministral3ForCausalLM",
            "ministral3",
            head_dim=32,
            rope_parameters=YARN
            | {"rope_theta": 1000.0, "factor": 8.0, "original_max_position_embeddings": 32, "llama_4_scaling_beta": 0.3}
            | {"beta_fast": 32.0, "beta_slow": 1.0, "mscale": 1.0, "mscale_all_dim": 1.0},
        ),
        multimodal("Mistral3ForConditionalGeneration", "mistral3", OUTSIDE, "vision_tower.ln_pre.weight"),
    ),
    "phi3-long": Case(
        PHI3 | {"original_max_position_embeddings": 32, "partial_rotary_factor": 0.75, "rope_scaling": long_rope(6)}
    ),
    "phi3-short": Case(PHI3 | {"rope_scaling": long_rope(8)}),
    "phi3-short-text": Case(
        PHI3 | {"max_position_embeddings": 4096, "rope_scaling": long_rope(8)},
        llama_cpp_lacks="factors that follow the text's length",
    ),
    "phi3-window": Case(PHI3 | {"sliding_window": 8}, llama_cpp_lacks="the window"),
    "smollm3": Case(
        small("SmolLM3ForCausalLM", "smollm3", num_hidden_layers=5, rope_theta=1000.0, tie_word_embeddings=True)
    ),
    "gemma3": Case(
        small(
            "Gemma3ForCausalLM",
            "gemma3_text",
            num_hidden_layers=7,
            head_dim=32,
            query_pre_attn_scalar=32,
            sliding_window=8,
            rope_theta=1000.0,
            rope_scaling={"rope_type": "linear", "factor": 8.0},
            tie_word_embeddings=True,
        ),
        multimodal(
            "Gemma3ForConditionalGeneration", "gemma3", OUTSIDE, "multi_modal_projector.mm_soft_emb_norm.weight"
        ),
    ),
    "gemma4-small": Case(
        small("Gemma4ForCausalLM", "gemma4_text", **GEMMA4, **layer_types("ssfsf"))
        | {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": VOCABULARY}
        | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True},
        multimodal("Gemma4ForConditionalGeneration", "gemma4", INSIDE, "model.audio_tower.output_proj.bias"),
    ),
    "gemma4-moe": Case(
        small("Gemma4ForCausalLM", "gemma4_text", **GEMMA4, **layer_types("ssf"))
        | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
        | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3, "moe_intermediate_size": 32}
    ),
    "gemma4-unified": Case(
        small(
            "Gemma4UnifiedForCausalLM", "gemma4_unified_text", moe_intermediate_size=None, **GEMMA4, **layer_types("sf")
        ),
        multimodal("Gemma4UnifiedForConditionalGeneration", "gemma4_unified", INSIDE, "model.embed_audio.norm.weight"),
    ),
    "gpt-oss": Case(GPT_OSS),
    "gpt-oss-ramp": Case(GPT_OSS | {"rope_theta": 100}, llama_cpp_lacks="a ramp that is not rounded"),
    # Every expert is used, because activations of 8 bits would change the choice now and then.
    "gpt-oss-mxfp4": Case(GPT_OSS | {"num_experts_per_tok": 4, "quantization_config": {"quant_method": "mxfp4"}}),
    "qwen35": Case(
        small("Qwen3_5ForCausalLM", "qwen3_5_text", **QWEN35),
        multimodal("Qwen3_5ForConditionalGeneration", "qwen3_5", INSIDE, "model.visual.merger.norm.weight"),
        head=QWEN35_HEAD,
    ),
    "qwen35moe": Case(
        small("Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", **QWEN35, **QWEN3_EXPERTS)
        | {"shared_expert_intermediate_size": 64},
        head=QWEN35_HEAD,
    ),
    "deepseek2": Case(
        small("DeepseekV2ForCausalLM", "deepseek_v2", **LATENT | ROUTED)
        | {"q_lora_rank": None, "n_group": 1, "topk_group": 1, "norm_topk_prob": False, "n_shared_experts": 2}
        | {"scoring_func": "softmax", "topk_method": "greedy"}
        | {"rope_scaling": YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}},
        llama_cpp_keys={"deepseek2.attention.q_lora_rank": 0},
    ),
    "deepseek3": Case(
        small("DeepseekV3ForCausalLM", "deepseek_v3", **LATENT | ROUTED)
        | {"scoring_func": "sigmoid", "topk_method": "noaux_tc", "n_group": 4, "topk_group": 2}
        | {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}}
    ),
    "glm4moe-lite": Case(
        small("Glm4MoeLiteForCausalLM", "glm4_moe_lite", **LATENT | ROUTED, num_nextn_predict_layers=1),
        head=glm_head({"mlp_layer_types": ["sparse"]}),
        llama_cpp_keys={"deepseek2.expert_gating_func": 2},
    ),
    "glm4moe": Case(
        small("Glm4MoeForCausalLM", "glm4_moe", **ROUTED, rope_theta=1000.0, head_dim=32, partial_rotary_factor=0.5)
        | {"attention_bias": True, "use_qk_norm": True, "num_nextn_predict_layers": 1},
        head=glm_head({"first_k_dense_replace": 0}),
    ),
    "nemotron-h": Case(NEMOTRON | {"hybrid_override_pattern": "M-*M", "mamba_head_dim": 48}),
    "nemotron-h-moe": Case(
        NEMOTRON
        | ROUTED
        | {"hybrid_override_pattern": "ME*E", "moe_shared_expert_intermediate_size": 64, "moe_latent_size": 32}
        | {"num_nextn_predict_layers": 1, "mtp_hybrid_override_pattern": "*E"},
        head=NEMOTRON_HEAD,
    ),
    "lfm2": Case(
        small("Lfm2ForCausalLM", "lfm2", **LFM2)
        | {"block_ff_dim": 130, "block_auto_adjust_ff_dim": True, "block_multiple_of": 32}
        | {"block_ffn_dim_multiplier": 1.0}
    ),
    "lfm2moe": Case(small("Lfm2MoeForCausalLM", "lfm2_moe", **LFM2, **QWEN3_EXPERTS, num_dense_layers=1)),
    "granite": Case(small("GraniteForCausalLM", "granite", **GRANITE)),
    "granitemoe": Case(
        small("GraniteMoeForCausalLM", "granitemoe", **GRANITE, num_local_experts=4, num_experts_per_tok=2)
    ),
    "granite-hybrid": Case(
        GRANITE4
        | layer_types("mam")
        | {"num_local_experts": 4, "num_experts_per_tok": 2, "position_embedding_type": "nope", "rope_theta": None}
    ),
    "granite4-dense": Case(
        GRANITE4
        | layer_types("aa")
        | {"num_local_experts": 0, "num_experts_per_tok": 0, "position_embedding_type": "rope"}
        | {"intermediate_size": 64}
    ),
    "muse-glimmer": Case(
        small("MuseGlimmerTextModel", "muse_glimmer_text", **layer_types("sf"), head_dim=32, sliding_window=8)
        | {"rope_theta": 1000.0, "layer_rope_theta": [1000.0, 0], "qk_scale_factor": 1.5}
        | {"final_logit_softcapping": 5.0, "output_multiplier": 0.7},
        multimodal("MuseGlimmerForConditionalGeneration", "muse_glimmer", INSIDE, "model.vision_projection.weight"),
    ),
    "qwen4exp": Case(
        small("Qwen4ExpForCausalLM", "qwen4_exp_text", **QWEN35 | layer_types("llf"), **QWEN3_EXPERTS)
        | {"shared_expert_intermediate_size": 64, "output_gate_type": "sigmoid", "hc_count": 3, "hc_lowrank": 32}
        | {"ple_layer_ids": [2], "ple_conv_kernel_size": 4, "ngram_size": 3, "heads_per_ngram": 2}
        | {"ngram_vocab_size_base": 40, "split_ngram_parts": 2, "eos_token_id": TEXT[30]}
        | {"indexer_n_heads": 8, "indexer_kv_heads": 1, "indexer_head_dim": 32}
        | {"indexer_budget": 40, "indexer_compress_ratio": 4},
        multimodal("Qwen4ExpForConditionalGeneration", "qwen4_exp", INSIDE, "model.visual.merger.norm.weight"),
        head=QWEN4_HEAD,
    ),
    "deepseek4": Case(
        DEEPSEEK4
        | layer_types("shis")
        | {"compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": 24}},
        head=DEEPSEEK4_HEAD,
        llama_cpp_lacks="blocks of 24 positions, and experts in floats",
    ),
    # As gpt-oss-mxfp4, with every expert and every block.
    "deepseek4-fp4": Case(
        DEEPSEEK4
        | {"num_hidden_layers": 3, "compress_ratios": [0, 4, 128], "n_routed_experts": 3, "index_topk": 32}
        | {"expert_dtype": "fp4", "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    ),
}
