"""Writes a drafter in llama.cpp's `dflash` dialect of GGUF."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

import gguf
from hunch.train.files import replacing
from hunch.train.model import Drafter
from hunch.train.target import Target

FORMAT_VERSION = 1
TYPES = {
    "q8_0": gguf.GGMLQuantizationType.Q8_0,
    "f16": gguf.GGMLQuantizationType.F16,
    "f32": gguf.GGMLQuantizationType.F32,
}


@torch.no_grad()
def write_drafter(path: Path, drafter: Drafter, target: Target, matrix_type: str = "q8_0") -> None:
    with replacing(path) as temporary:
        writer = gguf.GGUFWriter(temporary, "dflash")
        _add_metadata(writer, drafter, target)
        for name, tensor in _tensors(drafter):
            array = tensor.detach().cpu().contiguous().numpy()
            if array.ndim == 1 or name.startswith("conf_proj"):
                writer.add_tensor(name, array)
                continue
            kind = TYPES["f16" if matrix_type == "q8_0" and array.shape[1] % 32 != 0 else matrix_type]
            writer.add_tensor(name, gguf.quantize(array, kind), raw_dtype=kind)
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()


def _tensors(drafter: Drafter) -> Iterator[tuple[str, Tensor]]:
    yield "fc.weight", drafter.fc.weight * drafter.feature_scale
    yield "enc.output_norm.weight", drafter.hidden_norm.weight
    for name, weight in drafter.blk.named_parameters("blk"):
        adds_to_residual = name.endswith(("attn_output.weight", "ffn_down.weight"))
        yield name, weight * drafter.residual_scale if adds_to_residual else weight
    yield "output_norm.weight", drafter.output_norm.weight * drafter.output_scale
    if drafter.design.vocabulary:
        yield "d2t", drafter.draft_tokens
        yield "output.weight", drafter.head
    if drafter.markov is not None:
        tokens = torch.arange(len(drafter.embedding), device=drafter.embedding.device)
        yield "markov_w1.weight", torch.cat([drafter.markov_w1(some) for some in torch.split(tokens, 4096)])
        yield "markov_w2.weight", drafter.markov.w2
        yield "conf_proj.weight", drafter.markov.confidence.weight
        yield "conf_proj.bias", drafter.markov.confidence.bias


def _add_metadata(writer: gguf.GGUFWriter, drafter: Drafter, target: Target) -> None:
    design, model = drafter.design, target.model
    writer.add_name(f"{model.name} drafter".strip())
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_uint32("hunch.drafter_version", FORMAT_VERSION)
    writer.add_string("hunch.target_name", model.name or model.path.stem)

    writer.add_context_length(model.context_length)
    writer.add_embedding_length(model.width)
    writer.add_block_count(design.layers)
    writer.add_feed_forward_length(design.ffn)
    writer.add_head_count(design.heads)
    writer.add_head_count_kv(design.kv_heads)
    writer.add_key_length(design.head_size)
    writer.add_value_length(design.head_size)
    writer.add_layer_norm_rms_eps(design.eps)
    writer.add_rope_freq_base(design.rope_theta)
    writer.add_causal_attention(design.causal)
    if any(pattern := [design.slides(layer) for layer in range(design.layers)]):
        writer.add_sliding_window(design.window)
        writer.add_sliding_window_pattern(pattern)

    writer.add_uint32("dflash.block_size", design.block)
    writer.add_array("dflash.target_layers", [tap + 1 for tap in design.taps])  # It names the layers that they enter.
    if drafter.markov is not None:
        writer.add_bool("dflash.sample_from_anchor", design.sample_from_anchor)
        writer.add_bool("dflash.has_confidence_head", True)

    for key, value in target.tokenizer.items():
        if key != gguf.Keys.Tokenizer.MASK_ID and value.value != []:  # The writer refuses an empty array.
            writer.add_key_value(key, value.value, value.type, value.sub_type)
    writer.add_mask_token_id(drafter.mask_token)
