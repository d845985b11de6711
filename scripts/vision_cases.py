"""A small model of each family that sees images, with a tokenizer of bytes, its markers and a chat template."""

import hashlib
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from family_cases import GEMMA4, QWEN3_EXPERTS, QWEN35, layer_types, small
from numpy.typing import NDArray
from seeded_checkpoint import Config, Shapes, Tensors, byte_tokens, seeded, write_safetensors

import gguf

VOCABULARY = 320
FIRST_MARKER = 257  # after the bytes and one merged token
ENCODER_PARTS = ("vision", "visual", "connector", "multi_modal")
# The chat whose log-probabilities are recorded: text, or the width and height of a picture. Then the reply is forced.
CHAT: list[str | tuple[int, int]] = ["Look at", (72, 40), "and also at", (36, 60), "Which one is brighter?"]
REPLY = "aaaa"


def picture(width: int, height: int) -> NDArray[np.uint8]:
    """Seeded waves and noise, which differ by place and by colour."""
    random = np.random.RandomState(1000 * width + height)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x * a / width + y * b / height + c) for a, b, c in random.uniform(-12, 12, (3, 3))]
    return np.array(128 + 90 * np.stack(waves, -1) + random.uniform(-35, 35, (height, width, 3)), np.uint8)


def template(opening: str, closing: str, image: str, start: str = "") -> str:
    """ROLE in the opening of a turn stands for its role."""
    return (
        f"{start}{{% for m in messages %}}{opening.replace('ROLE', '{{ m.role }}')}"
        "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
        f"{{% if part.type == 'image' %}}{image}{{% else %}}{{{{ part.text }}}}{{% endif %}}{{% endfor %}}{{% endif %}}"
        f"{closing}{{% endfor %}}{{% if add_generation_prompt %}}{opening.replace('ROLE', 'assistant')}{{% endif %}}"
    )


@dataclass
class Seer:
    config: Config  # a marker's text stands for its id
    text: Config
    processor: Config
    markers: list[str]  # the first pads, and the second ends a reply
    template: str
    tile: tuple[int, int]  # the width and height of the one whose rows are recorded

    def whole_config(self) -> Config:
        ids = {marker: FIRST_MARKER + index for index, marker in enumerate(self.markers)}
        text = self.text | {"vocab_size": VOCABULARY, "max_position_embeddings": 4096}
        text |= {"pad_token_id": FIRST_MARKER, "eos_token_id": FIRST_MARKER + 1}
        config = {key: ids[value] if "_token_" in key else value for key, value in self.config.items()}
        text.pop("architectures")
        return config | {"text_config": text, "tie_word_embeddings": text["tie_word_embeddings"]}

    def tensor(self, name: str, shape: list[int]) -> NDArray[Any]:
        if not any(part in name for part in ENCODER_PARTS):
            return seeded(self.text, name, shape)
        values = np.array(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape))
        if name.endswith(("_min", "_max")):  # tight enough to matter, and some are absent
            values = np.array(np.inf if "v_proj" in name else 1.5 + 0.2 * values) * (1 if name.endswith("max") else -1)
        elif len(shape) == 1:
            values = (0 if name.endswith("bias") or "soft_emb" in name else 1) + 0.3 * values
            values *= 0.25 if "k_norm" in name else 1
        else:
            values *= 0.5 if "pos" in name else 1.2 / np.sqrt(np.prod(shape[1:]))
        return np.asarray(values, np.float32)

    def tensors(self, shapes: Shapes) -> Tensors:
        return {name: self.tensor(name, shape) for name, shape in shapes.items()}

    def write(self, folder: Path, shapes: Shapes) -> Path:
        names = byte_tokens()[:FIRST_MARKER]
        added = self.markers + [f"<spare{n}>" for n in range(FIRST_MARKER + len(self.markers), VOCABULARY)]
        bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
        plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
        files = {
            "config.json": self.whole_config(),
            "preprocessor_config.json": self.processor,
            "tokenizer_config.json": {
                "pad_token": self.markers[0],
                "eos_token": self.markers[1],
                "chat_template": self.template,
            },
            "tokenizer.json": {
                "model": {"type": "BPE", "vocab": {name: n for n, name in enumerate(names)}, "merges": ["~ ~"]},
                "pre_tokenizer": bytewise,
                "added_tokens": [{"id": n, "content": text} | plain for n, text in enumerate(added, FIRST_MARKER)],
            },
        }
        folder.mkdir(parents=True, exist_ok=True)
        for name, contents in files.items():
            (folder / name).write_text(json.dumps(contents))
        write_safetensors(folder / "model.safetensors", self.tensors(shapes))
        return folder


def digest_of_encoder(file: Path) -> str:
    """Of the names, shapes and values. llama.cpp keeps some as F16 in any file, and keeps bounds that are infinite."""
    digest = hashlib.sha256()
    for tensor in sorted(gguf.GGUFReader(file).tensors, key=lambda each: each.name):
        if np.isfinite(tensor.data).all():
            digest.update(f"{tensor.name} {tensor.shape.tolist()}".encode() + tensor.data.astype(np.float16).tobytes())
    return digest.hexdigest()[:16]


def wrapper(class_name: str, model_type: str, vision: Config, **settings: object) -> Config:
    return {"architectures": [class_name], "model_type": model_type, "vision_config": vision} | settings


COLOURS = {"image_mean": [0.5, 0.4, 0.6], "image_std": [0.5, 0.6, 0.4]}
SIZES = {"hidden_size": 32, "intermediate_size": 72}  # as in SigLIP, the FFN's width is no whole number of blocks
SIGLIP = SIZES | {"num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, "layer_norm_eps": 1e-6}


def gemma4(vision: Config, text: Config) -> Seer:
    vision = vision | SIZES | {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    vision |= {"head_dim": 16, "patch_size": 4, "position_embedding_size": 256, "pooling_kernel_size": 3}
    ids = {"boi_token_id": "<|image>", "eoi_token_id": "<image|>", "image_token_id": "<|image|>"}
    return Seer(
        wrapper("Gemma4ForConditionalGeneration", "gemma4", vision, audio_config=None, **ids),
        small("", "gemma4_text", **GEMMA4, **layer_types("ssfsf")) | text,
        {"image_processor_type": "Gemma4ImageProcessor", "patch_size": 4, "max_soft_tokens": 70}
        | {"do_normalize": False, "image_mean": [0.0] * 3, "image_std": [1.0] * 3},
        ["<pad>", "<turn|>", "<|turn>", "<|image>", "<image|>", "<|image|>", "<|video|>", "<|audio|>"],
        template("<|turn>ROLE\n", "<turn|>\n", "<|image|>"),
        (48, 36),
    )


def qwen35(class_name: str, model_type: str, text: Config) -> Seer:
    vision: Config = SIZES | {
        "depth": 2,
        "num_heads": 2,
        "patch_size": 4,
        "spatial_merge_size": 2,
        "out_hidden_size": 64,
    }
    vision |= {"num_position_embeddings": 25, "deepstack_visual_indexes": []}
    ids = {"image_token_id": "<|image_pad|>", "video_token_id": "<|video_pad|>"}
    ids |= {"vision_start_token_id": "<|vision_start|>", "vision_end_token_id": "<|vision_end|>"}
    return Seer(
        wrapper(class_name, model_type, vision, **ids),
        small("", f"{model_type}_text", **QWEN35, **text),
        {"image_processor_type": "Qwen2VLImageProcessor", "patch_size": 4, "merge_size": 2}
        | {"size": {"shortest_edge": 256, "longest_edge": 2048}}
        | COLOURS,
        ["<|endoftext|>", "<|im_end|>", "<|im_start|>", *ids.values()],
        template("<|im_start|>ROLE\n", "<|im_end|>\n", "<|vision_start|><|image_pad|><|vision_end|>"),
        (40, 24),
    )


SEERS = {
    "smolvlm": Seer(
        wrapper("Idefics3ForConditionalGeneration", "idefics3", SIGLIP | {"image_size": 32}, scale_factor=2)
        | {"image_token_id": "<image>"},
        small("", "llama"),
        {"image_processor_type": "Idefics3ImageProcessor", "resample": 1}
        | {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
        | COLOURS,
        ["<|im_end|>", "<end_of_utterance>", "<|im_start|>", "<image>", "<fake_token_around_image>", "<global-img>"]
        + [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)],
        template("ROLE: ", "<end_of_utterance>\n", "<image>", "<|im_start|>"),
        (32, 32),
    ),
    "gemma3": Seer(
        wrapper("Gemma3ForConditionalGeneration", "gemma3", SIGLIP | {"image_size": 64, "vision_use_head": False})
        | {"mm_tokens_per_image": 16, "image_token_index": "<image_soft_token>"}
        | {"boi_token_index": "<start_of_image>", "eoi_token_index": "<end_of_image>"},
        small("", "gemma3_text", head_dim=32, query_pre_attn_scalar=32, sliding_window=8, tie_word_embeddings=True)
        | layer_types("sfs"),
        {"image_processor_type": "Gemma3ImageProcessor", "resample": 2, "image_seq_length": 16}
        | {"size": {"height": 64, "width": 64}, "do_pan_and_scan": None}
        | COLOURS,
        ["<pad>", "<end_of_turn>", "<start_of_turn>", "<start_of_image>", "<end_of_image>", "<image_soft_token>"],
        template("<start_of_turn>ROLE\n", "<end_of_turn>\n", "<start_of_image>"),
        (64, 64),
    ),
    # As the small models: causal, with per-layer embeddings and clipped matrices.
    "gemma4": gemma4(
        {"use_clipped_linears": True},
        {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": VOCABULARY, "num_kv_shared_layers": 2},
    ),
    "gemma4-joint": gemma4({"standardize": True}, {"use_bidirectional_attention": "vision"}),
    "qwen35": qwen35("Qwen3_5ForConditionalGeneration", "qwen3_5", {}),
    "qwen35moe": qwen35(
        "Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", QWEN3_EXPERTS | {"shared_expert_intermediate_size": 64}
    ),
}
