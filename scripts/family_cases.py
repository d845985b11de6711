"""A small model of each family, with the quirks of the real ones, and with settings spelled as those spell them."""

from dataclasses import dataclass

from seeded_checkpoint import VOCABULARY, Config


@dataclass
class Case:
    config: Config
    wrapper: Config | None = None  # as write_checkpoint takes it
    has_mtp: bool = False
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
    names = {"s": "sliding_attention", "f": "full_attention", "l": "linear_attention"}
    return {"num_hidden_layers": len(letters), "layer_types": [names[letter] for letter in letters]}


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
        has_mtp=True,
    ),
    "qwen35moe": Case(
        small("Qwen3_5MoeForCausalLM", "qwen3_5_moe_text", **QWEN35, **QWEN3_EXPERTS)
        | {"shared_expert_intermediate_size": 64},
        has_mtp=True,
    ),
}
