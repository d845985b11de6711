"""Records what transformers computes for images, and what llama.cpp's converter writes, in tests/data/seers.

    python scripts/vision_references.py LLAMA_CPP_SOURCE [CASE...]

Needs what family_references.py needs, and Pillow. The case smolvlm-256m downloads the real model.
"""

import copy
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from family_references import BYTE_ERROR, HALF_ERROR, MARGIN, grouped, record_cases, rounded
from PIL import Image
from safetensors.numpy import load_file
from seeded_checkpoint import Config, Shapes
from vision_cases import CHAT, REPLY, SEERS, Seer, digest_of_encoder, picture

import gguf

REAL_CASE, REAL_MODEL = "smolvlm-256m", "HuggingFaceTB/SmolVLM-256M-Instruct"
REAL_STRIDE = 37  # of the numbers that are kept, which shares no factor with the width
Model = transformers.AutoModelForImageTextToText


def shapes_of(seer: Seer, folder: Path) -> Shapes:
    Model.from_config(transformers.AutoConfig.for_model(**copy.deepcopy(seer.whole_config()))).save_pretrained(folder)
    published = "vision_tower.vision_model." if seer.config["model_type"] == "gemma3" else "vision_tower."
    saved = sorted(load_file(folder / "model.safetensors").items())
    return {name.replace("vision_tower.", published): list(values.shape) for name, values in saved}


def load(source: Path | str) -> Any:
    model, report = Model.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", use_kernels=False, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def processor_of(seer: Seer, folder: Path) -> Any:
    """The family's own, with Pillow's filters. It is put together here, since the folder has no parts for video."""
    family = seer.config["model_type"].removesuffix("_moe")
    markers = {
        "gemma3": {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"},
        "gemma4": {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
        | dict.fromkeys(("audio_token", "boa_token", "eoa_token"), "<|audio|>"),
    }
    name = {"idefics3": "Idefics3", "gemma3": "Gemma3", "gemma4": "Gemma4", "qwen3_5": "Qwen3VL"}[family]
    kind = type("Lenient", (getattr(transformers, f"{name}Processor"),), {})
    kind.check_argument_for_proper_class = lambda *_: None  # type: ignore[attr-defined]
    parts = {
        "image_processor": getattr(transformers, seer.processor["image_processor_type"] + "Pil").from_pretrained(
            folder
        ),
        "tokenizer": transformers.PreTrainedTokenizerFast.from_pretrained(folder, **markers.get(family, {})),
        "chat_template": seer.template,
    }
    own: dict[str, Config] = {
        "idefics3": {"image_seq_len": 4},
        "gemma3": {"image_seq_length": 16},
        "gemma4": {"feature_extractor": None, "video_processor": None},
    }
    return kind(**parts, **own.get(family, {}))


def rows_of(model: Any, images: Any, tile: tuple[int, int]) -> torch.Tensor:
    """Of a tile that is neither resized nor cut."""
    whole = {"do_image_splitting": False} if hasattr(images, "do_image_splitting") else {}
    inputs = images([Image.fromarray(picture(*tile))], do_resize=False, return_tensors="pt", **whole)
    names = ("pixel_values", "image_position_ids", "image_grid_thw")
    rows = model.get_image_features(**{name: inputs[name] for name in names if name in inputs}).pooler_output
    return torch.cat([each.flatten() for each in rows])


def chat_inputs(processor: Any) -> Config:
    parts = [{"type": "text", "text": each} if isinstance(each, str) else {"type": "image"} for each in CHAT]
    prompt = processor.apply_chat_template([{"role": "user", "content": parts}], add_generation_prompt=True)
    pictures = [Image.fromarray(picture(*each)) for each in CHAT if not isinstance(each, str)]
    inputs = processor(text=[prompt + REPLY[:-1]], images=[pictures], add_special_tokens=False, return_tensors="pt")
    return dict(inputs)


def tolerance_of(model: Any, run: Callable[[Any], torch.Tensor], error: float = HALF_ERROR, draws: int = 5) -> float:
    """As in family_references.py: what a rounding of every weight changes."""
    exact, largest = run(model), []
    torch.manual_seed(0)
    for _ in range(draws):
        noisy = copy.deepcopy(model)
        for weights in noisy.parameters():
            weights *= 1 + error * torch.randn_like(weights)
        largest.append(float((run(noisy) - exact).abs().max()))
    return round(MARGIN * min(largest), 4)


def convert_with_llama_cpp(folder: Path, file: Path) -> Config:
    conversion = importlib.import_module("conversion")
    name = conversion.get_model_architecture(
        conversion.ModelBase.load_hparams(folder, False), conversion.ModelType.MMPROJ
    )
    conversion.get_model_class(name, mmproj=True)(folder, gguf.LlamaFileType.ALL_F32, file).write()
    fields = gguf.GGUFReader(file).fields
    keys = {key: [field.types[-1].name, field.contents()] for key, field in fields.items() if key.startswith("clip.")}
    return {"llama_cpp_keys": keys, "llama_cpp_tensors": digest_of_encoder(file)}


def record_real() -> Config:
    model, images = load(REAL_MODEL), transformers.Idefics3ImageProcessorPil.from_pretrained(REAL_MODEL)
    model.model.text_model = model.lm_head = None  # which would only be copied

    def run(each: Any) -> torch.Tensor:
        return rows_of(each, images, (512, 512))[::REAL_STRIDE]

    result: Config = {"stride": REAL_STRIDE, "rows": rounded(run(model))}
    result["tolerance"] = tolerance_of(model, run, HALF_ERROR, draws=1)
    result["q8_0_tolerance"] = tolerance_of(model, run, BYTE_ERROR, draws=1)
    return result


def record(name: str, scratch: Path) -> Config:
    if name == REAL_CASE:
        return record_real()
    seer = SEERS[name]
    shapes = shapes_of(seer, scratch / "saved")
    folder = seer.write(scratch / "seeded", shapes)
    model, processor = load(folder), processor_of(seer, folder)
    inputs = chat_inputs(processor)

    def rows(each: Any) -> torch.Tensor:
        return rows_of(each, processor.image_processor, seer.tile)

    def logprobs(each: Any) -> torch.Tensor:
        return each(**inputs).logits[0, -len(REPLY) :].log_softmax(-1).flatten()  # type: ignore[no-any-return]

    result: Config = {"tensors": grouped(shapes), "rows_tolerance": tolerance_of(model, rows)}
    result |= {"rows": rounded(rows(model)), "prompt_tokens": inputs["input_ids"].shape[1] - len(REPLY) + 1}
    result |= {"logprobs_tolerance": tolerance_of(model, logprobs), "logprobs": rounded(logprobs(model))}
    print(name, {key: value for key, value in result.items() if not isinstance(value, list)})
    return result | convert_with_llama_cpp(folder, scratch / "theirs.gguf")


if __name__ == "__main__":
    record_cases(__doc__, "seers", [*SEERS, REAL_CASE], record)
