"""Files as Ollama's converter wrote them until May 2026, from the seeded checkpoints, and Ollama's folder of models.

Each family's function takes a checkpoint's configuration and tensors, and returns a `File`. Matrices stay in F32.
"""

import hashlib
import json
import re
from dataclasses import dataclass

import numpy as np
from seeded_checkpoint import byte_tokens

import gguf

NORMAL, CONTROL, USER_DEFINED, UNUSED, BYTE = 1, 3, 4, 5, 6
MXFP4, BF16 = gguf.GGMLQuantizationType.MXFP4, gguf.GGMLQuantizationType.BF16
RETIRED_TYPE = 4  # which the first files of gpt-oss have for MXFP4


def vocabulary(markers=()):
    """That of the seeded checkpoints. Markers take the places of its two spare ones, and then follow it."""
    tokens = [*byte_tokens(), *markers[2:]]
    tokens[257 : 257 + len(markers[:2])] = markers[:2]
    types = [NORMAL] * 257 + [CONTROL] * (len(tokens) - 257)
    keys = {"model": "gpt2", "pre": "default", "tokens": tokens, "token_type": types, "merges": ["~ ~"]}
    keys |= {"scores": [float(n) for n in range(len(tokens))], "eos_token_id": 259, "add_eos_token": False}
    return {f"tokenizer.ggml.{name}": value for name, value in keys.items()}


@dataclass
class File:
    architecture: str
    keys: dict  # without the architecture's name, but for those of the tokenizer and of adapters
    tensors: dict  # bytes are MXFP4, and 16-bit integers BF16
    has_retired_type: bool = False

    def changed(self, keys=None, tensors=None):
        """None removes one."""
        both = (self.keys | (keys or {}), self.tensors | (tensors or {}))
        kept = ({name: value for name, value in each.items() if value is not None} for each in both)
        return File(self.architecture, *kept, self.has_retired_type)

    def write(self, path):
        kinds = {bool: "BOOL", int: "UINT32", float: "FLOAT32", str: "STRING"}
        writer = gguf.GGUFWriter(path, self.architecture)
        for name, value in self.keys.items():
            key = name if name.startswith(("tokenizer.", "general.", "adapter.")) else f"{self.architecture}.{name}"
            if isinstance(value, list):
                kind = "INT32" if type(value[0]) is int else kinds[type(value[0])]
                writer.add_key_value(key, value, gguf.GGUFValueType.ARRAY, gguf.GGUFValueType[kind])
            else:
                writer.add_key_value(key, value, gguf.GGUFValueType[kinds[type(value)]])
        for name, data in self.tensors.items():
            kind = {"uint8": MXFP4, "uint16": BF16}.get(data.dtype.name)
            writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
            if kind == MXFP4 and self.has_retired_type:
                writer.tensors[0][name].dtype = RETIRED_TYPE
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def renamed(tensors, **more):
    """In one pass over each name, in which the longest match wins. A keyword is the new name for its value."""
    names = {"lm_head": "output", "model.embed_tokens": "token_embd", "model.norm": "output_norm"}
    names |= {"model.layers": "blk", "input_layernorm": "attn_norm", "self_attn.o_proj": "attn_output"}
    names |= {"post_attention_layernorm": "post_attention_norm"}
    names |= {f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"}
    names |= {f"self_attn.{part}_norm": f"attn_{part}_norm" for part in "qk"}
    names |= {f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")}
    names |= {old: new for new, old in more.items()}
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return {pattern.sub(lambda found: names[found[0]], name): values for name, values in tensors.items()}


def with_shifted_gains(tensors):
    return {name: v + (name.endswith("_norm.weight") and ".ssm_norm." not in name) for name, v in tensors.items()}


def sizes(config):
    return vocabulary() | {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
    }


def media(*names):
    return {name: np.ones((64, 64), np.float32) for name in names}


def gemma3(config, tensors, has_images=False):
    """Without images, as until December 2025."""
    keys = sizes(config) | {"attention.sliding_window": config["sliding_window"]}
    tensors = renamed(tensors, ffn_norm="pre_feedforward_layernorm", post_ffw_norm="post_feedforward_layernorm")
    file = File("gemma3", keys, with_shifted_gains(tensors))
    if not has_images:
        ropes = {"rope.local.freq_base": 10000.0, "rope.global.freq_base": float(config["rope_theta"])}
        return file.changed(ropes | {"final_logit_softcapping": 30.0})
    keys = {"attention.layer_norm_rms_epsilon": None, "vision.block_count": 1, "mm.tokens_per_image": 256}
    return file.changed(keys, media("v.blk.0.attn_q.weight", "mm.mm_input_projection.weight"))


def gemma4(config, tensors):
    slides = [kind == "sliding_attention" for kind in config["layer_types"]]
    wide, ropes = config["global_head_dim"], config["rope_parameters"]
    keys = sizes(config) | {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.pre": "gemma4",
        "attention.key_length": wide,
        "attention.value_length": wide,
        "attention.key_length_swa": config["head_dim"],
        "attention.value_length_swa": config["head_dim"],
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": slides,
        "attention.shared_kv_layers": config["num_kv_shared_layers"],
        "rope.freq_base": ropes["full_attention"]["rope_theta"],
        "rope.freq_base_swa": ropes["sliding_attention"]["rope_theta"],
        "rope.dimension_count": wide,
        "rope.dimension_count_swa": config["head_dim"],
        "final_logit_softcapping": config["final_logit_softcapping"],
        "embedding_length_per_layer_input": config["hidden_size_per_layer_input"],
    }
    if config.get("use_double_wide_mlp"):
        first = len(slides) - config["num_kv_shared_layers"]
        keys["feed_forward_length"] = [config["intermediate_size"] * (1 + (n >= first)) for n in range(len(slides))]
    if config.get("enable_moe_block"):
        heads = (config["num_global_key_value_heads"], config["num_key_value_heads"])
        keys["attention.head_count_kv"] = [heads[each] for each in slides]
        keys |= {"expert_count": config["num_experts"], "expert_used_count": config["top_k_experts"]}
        keys["expert_feed_forward_length"] = config["moe_intermediate_size"]
    tensors = renamed(
        tensors,
        per_layer_token_embd="model.embed_tokens_per_layer",
        per_layer_model_proj="model.per_layer_model_projection",
        per_layer_proj_norm="model.per_layer_projection_norm",
        ffn_norm="pre_feedforward_layernorm",
        post_ffw_norm="post_feedforward_layernorm",
        inp_gate="per_layer_input_gate",
        proj="per_layer_projection",
        post_norm="post_per_layer_input_norm",
        ffn_gate_inp="router.proj",
        **{"ffn_gate_inp.scale": "router.scale", "ffn_down_exps.scale": "router.per_expert_scale"},
        **{"ffn_gate_up_exps.weight": "experts.gate_up_proj", "ffn_down_exps.weight": "experts.down_proj"},
        **{"layer_output_scale.weight": "layer_scalar", "pre_ffw_norm_2": "pre_feedforward_layernorm_2"},
    )
    tensors["rope_freqs.weight"] = np.float32([1 if pair < wide // 8 else 1e30 for pair in range(wide // 2)])
    others = ("v.patch_embd.weight", "a.conv1d.0.weight", "mm.a.fc.weight", "model.vision_tower.std_bias")
    return File("gemma4", keys, tensors | media(*others))


def mistral3(config, tensors):
    rope = config["rope_parameters"]
    keys = sizes(config) | {"vocab_size": config["vocab_size"], "rope.dimension_count": config["head_dim"]}
    keys |= {f"rope.scaling.{name}": rope[name] for name in ("factor", "beta_fast", "beta_slow", "mscale")}
    keys |= {
        "rope.freq_base": rope["rope_theta"],
        "rope.scaling.type": rope["rope_type"],
        "rope.scaling.mscale_all_dim": rope["mscale_all_dim"],
        "rope.scaling.original_context_length": rope["original_max_position_embeddings"],
        "rope.scaling_beta": rope["llama_4_scaling_beta"],
    }
    tensors = renamed(tensors, ffn_norm="post_attention_layernorm")
    for name, values in tensors.items():
        if name.endswith((".attn_q.weight", ".attn_k.weight")):
            halves = values.reshape(-1, 2, config["head_dim"] // 2, values.shape[1])
            tensors[name] = halves.swapaxes(1, 2).reshape(values.shape)
    return File("mistral3", keys, tensors | media("v.encoder_norm.weight", "mm.linear_1.weight"))


def gptoss(config, tensors, is_first=False):
    """The first files, of August 2025, keep the joint matrices and the blocks of OpenAI's own checkpoint."""
    rope = config["rope_scaling"]
    keys = sizes(config) | {
        "expert_count": config["num_local_experts"],
        "expert_used_count": config["num_experts_per_tok"],
        "attention.sliding_window": config["sliding_window"],
        "rope.freq_base": float(config["rope_theta"]),
        "rope.scaling.factor": rope["factor"],
        "rope.scaling.original_context_length": rope["original_max_position_embeddings"],
    }
    tensors = renamed(
        tensors,
        attn_out="self_attn.o_proj",
        attn_sinks="self_attn.sinks",
        ffn_norm="post_attention_layernorm",
        ffn_gate_inp="mlp.router",
        **{"ffn_gate_up_exps.": "mlp.experts.gate_up_proj_", "ffn_down_exps.": "mlp.experts.down_proj_"},
    )
    for name in [name.removesuffix("blocks") for name in tensors if name.endswith("blocks")]:
        codes, scales = tensors.pop(name + "blocks"), tensors.pop(name + "scales")
        if not is_first:
            each = np.stack([codes & 15, codes >> 4], -1).reshape(*scales.shape, 32)
            codes = each[..., :16] | each[..., 16:] << 4
        tensors[name + "weight"] = np.concatenate([scales[..., None], codes], -1).reshape(*scales.shape[:2], -1)
    for name in list(tensors):
        if "gate_up" in name and not is_first:
            both = tensors.pop(name)
            tensors |= {name.replace("gate_up", "gate"): both[:, 0::2], name.replace("gate_up", "up"): both[:, 1::2]}
        if ".attn_v." in name and is_first:
            parts = [tensors.pop(name.replace("_v.", f"_{part}.")) for part in "qkv"]
            tensors[name.replace("_v.", "_qkv.")] = np.concatenate(parts)
    return File("gptoss", keys, tensors, has_retired_type=is_first)


def qwen35(config, tensors):
    rope, size = config["rope_parameters"], config["linear_key_head_dim"]
    key_heads, heads = config["linear_num_key_heads"], config["linear_num_value_heads"]
    keys = sizes(config) | {name: rope["mrope_section"] for name in ("mrope_sections", "rope.mrope_section")}
    keys |= {
        "tokenizer.ggml.pre": "qwen35",
        "attention.head_count_kv": [config["num_key_value_heads"] * ("full" in kind) for kind in config["layer_types"]],
        "full_attention_interval": config["full_attention_interval"],
        "rope.freq_base": rope["rope_theta"],
        "rope.dimension_count": int(config["head_dim"] * rope["partial_rotary_factor"]),
        "rope.dimension_sections": rope["mrope_section"],
        "rope.mrope_interleaved": True,
        "ssm.inner_size": heads * size,
        "ssm.state_size": size,
        "ssm.group_count": key_heads,
        "ssm.time_step_rank": heads,
        "ssm.conv_kernel": config["linear_conv_kernel_dim"],
        "ssm.v_head_reordered": True,
    }
    linear = {"attn_qkv": "in_proj_qkv", "attn_gate": "in_proj_z", "ssm_alpha": "in_proj_a", "ssm_beta": "in_proj_b"}
    linear |= {"ssm_conv1d": "conv1d", "ssm_dt": "dt_bias", "ssm_a": "A_log", "ssm_norm": "norm", "ssm_out": "out_proj"}
    tensors = renamed(
        tensors,
        ffn_gate_inp_shexp="mlp.shared_expert_gate",
        **{"ffn_gate_inp.weight": "mlp.gate.weight"},
        **{f"ffn_{part}_shexp": f"mlp.shared_expert.{part}_proj" for part in ("gate", "up", "down")},
        **{new: f"linear_attn.{old}" for new, old in linear.items()},
    )
    if experts := config.get("num_experts"):
        keys |= {"expert_count": experts, "expert_used_count": config["num_experts_per_tok"]}
        keys["expert_feed_forward_length"] = config["moe_intermediate_size"]
        keys["expert_shared_feed_forward_length"] = config["shared_expert_intermediate_size"]
        for layer, part in ((n, part) for n in range(keys["block_count"]) for part in ("gate", "up", "down")):
            each = [tensors.pop(f"blk.{layer}.mlp.experts.{n}.{part}_proj.weight") for n in range(experts)]
            tensors[f"blk.{layer}.ffn_{part}_exps.weight"] = np.stack(each)

    def in_turns(rows, first=0):
        by_head = rows[first:].reshape(key_heads, heads // key_heads, -1)
        return np.concatenate([rows[:first], by_head.swapaxes(0, 1).reshape(rows[first:].shape)])

    for name, values in tensors.items():
        kind = name.split(".")[2] if name.startswith("blk.") else ""
        if kind in ("attn_qkv", "ssm_conv1d"):
            tensors[name] = in_turns(values.squeeze(), 2 * key_heads * size)
        elif kind in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt"):
            tensors[name] = in_turns(values)
        elif kind == "ssm_a":
            tensors[name] = in_turns(-np.exp(np.float64(values)).astype(np.float32))
        elif kind == "ssm_out":
            tensors[name] = in_turns(values.T).T
    return File("qwen35moe" if experts else "qwen35", keys, with_shifted_gains(tensors) | media("v.pos_embed.weight"))


def install(home, name, model, renderer="", **layers):
    """Adds the model library/NAME, with its weights from the file `model`. Other layers are bytes, text or JSON."""

    def put(path, data):
        path = home / ".ollama/models" / path
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_bytes() != data:
            path.write_bytes(data)

    def layer(kind, value):
        data = value if isinstance(value, bytes) else (value if isinstance(value, str) else json.dumps(value)).encode()
        digest = hashlib.sha256(data).hexdigest()
        put(f"blobs/sha256-{digest}", data)
        return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    config = layer("config", {"model_format": "gguf"} | ({"renderer": renderer} if renderer else {}))
    listed = [layer(kind, value) for kind, value in ({"model": model.read_bytes()} | layers).items()]
    manifest = json.dumps({"schemaVersion": 2, "config": config, "layers": listed})
    put(f"manifests/registry.ollama.ai/library/{name}/latest", manifest.encode())
    return name
