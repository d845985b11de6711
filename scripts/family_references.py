"""Records what transformers and llama.cpp compute for a small model of each family, in tests/data/families.

    python scripts/family_references.py LLAMA_CPP_SOURCE [CASE...]

Needs torch, transformers and llama-cpp-python, and the source of llama.cpp for its converter, with the `gguf` package
of that source. It also reports how llama.cpp runs the file that build/hunch converts.
"""

import argparse
import copy
import importlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
import torch
import transformers
from family_cases import CASES, Case, Head
from safetensors.numpy import load_file
from seeded_checkpoint import (
    MTP_PROMPTS,
    PRINTABLE,
    TEXT,
    VOCABULARY,
    Config,
    Shapes,
    Tensors,
    byte_tokens,
    digest_of_tensors,
    neutral_value,
    seeded_tensors,
    write_checkpoint,
)
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import gguf

ROOT = Path(__file__).parent.parent
# The relative errors of one rounding: of the caches to half precision, and of MXFP4's inputs to 8 bits.
HALF_ERROR, BYTE_ERROR = 2**-12, 2**-8
DEEPSEEK4_NAMES = {"model.": "", "embed_tokens": "embed", "hc_head.hc_": "hc_head_", "attn.norm": "attn.kv_norm"}
MARGIN = 3  # over the largest change that such errors make


def in_floats(config: Config) -> Config:
    return {key: value for key, value in config.items() if key not in ("quantization_config", "expert_dtype")}


def has_images(config: Config) -> bool:
    """Whether transformers gives this text model a head only within its multimodal one."""
    return bool(config["model_type"] == "muse_glimmer_text")


def shapes_of(case: Case, folder: Path) -> Shapes:
    """As transformers saves them, and as the published checkpoints have what it does not."""
    config = transformers.AutoConfig.for_model(**copy.deepcopy(in_floats(case.config)))
    kind = transformers.AutoModel if has_images(case.config) else transformers.AutoModelForCausalLM
    kind.from_config(config).save_pretrained(folder)
    saved = load_file(folder / "model.safetensors")
    shapes = {name.replace("language_model.", ""): list(values.shape) for name, values in sorted(saved.items())}
    width = config.hidden_size
    if has_images(case.config):
        shapes = {f"model.{name}": shape for name, shape in shapes.items()} | {"lm_head.weight": [VOCABULARY, width]}
    if config.model_type == "deepseek_v4":
        for saved_as, published in DEEPSEEK4_NAMES.items():
            shapes = {name.replace(saved_as, published): shape for name, shape in shapes.items()}
    if "expert_dtype" in case.config:
        for name, (outputs, inputs) in [each for each in shapes.items() if ".experts." in each[0]]:
            shapes |= {name: [outputs, inputs // 2], name.replace("weight", "scale"): [outputs, inputs // 32]}
    elif "quantization_config" in case.config:
        for name in [name for name in shapes if name.endswith("_proj")]:
            count, inputs, outputs = shapes.pop(name)
            shapes[f"{name}_blocks"] = [count, outputs, inputs // 32, 16]
            shapes[f"{name}_scales"] = [count, outputs, inputs // 32]
    if head := case.head:
        own: Shapes = {}
        for start, like in head.layers.items():
            own |= {name.replace(like, start): shape for name, shape in shapes.items() if name.startswith(like)}
        own |= {f"{norm}.weight": [width] for norm in (head.final_norm, head.token_norm) if norm}
        own |= {f"{head.state_norm}.weight": [width * case.config.get("hc_count", 1)]}
        own |= {f"{name}.weight": [width, 2 * width // len(head.projection)] for name in head.projection}
        own |= {name: shapes[like] for name, like in head.copies.items()}
        shapes |= {head.prefix + name: shape for name, shape in own.items()}
    return shapes


def unpacked(tensors: Tensors) -> Tensors:
    """With MXFP4 as floats, in gpt-oss's form or in DeepSeek's."""
    tensors = dict(tensors)
    for name in [name.removesuffix("_blocks") for name in tensors if name.endswith("_blocks")]:
        parts = (torch.from_numpy(tensors.pop(name + suffix)) for suffix in ("_blocks", "_scales"))
        tensors[name] = convert_moe_packed_tensors(*parts, dtype=torch.float32).numpy()
    for name in [name for name, values in tensors.items() if values.dtype == np.int8]:
        scales = torch.from_numpy(tensors.pop(name.replace("weight", "scale")))[None]
        blocks = torch.from_numpy(tensors[name].view(np.uint8)).reshape(*scales.shape, 16)
        tensors[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)[0].T.contiguous().numpy()
    return tensors


def load(case: Case, config: Config, tensors: Tensors, folder: Path) -> Any:
    kind, wrapper = transformers.AutoModelForCausalLM, None
    if has_images(config) and case.wrapper:
        vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        kind = transformers.AutoModelForImageTextToText
        wrapper = case.wrapper | {
            "other_tensor": "unused",
            "config": case.wrapper["config"] | {"vision_config": vision},
        }
    write_checkpoint(folder, in_floats(config), unpacked(tensors), wrapper)
    model, report = kind.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", use_kernels=False, output_loading_info=True
    )
    assert not [each for all in report.values() for each in all if "vision" not in each and each != "unused"], report
    return model


def of_next_tokens(logits: torch.Tensor) -> torch.Tensor:
    return logits.log_softmax(-1)[range(len(TEXT) - 1), TEXT[1:]]


def run_transformers(model: Any) -> torch.Tensor:
    return of_next_tokens(model(torch.tensor([TEXT])).logits[0])


def tolerance_of(model: Any, is_mxfp4: bool) -> float:
    """From the mildest of a few draws, since one that changes a choice of experts says nothing about rounding."""
    exact, largest = run_transformers(model), []
    torch.manual_seed(0)
    for _ in range(5):
        noisy = copy.deepcopy(model)
        for name, weights in noisy.named_parameters():
            error = BYTE_ERROR if is_mxfp4 and name.endswith("_proj") else HALF_ERROR
            weights *= 1 + error * torch.randn_like(weights)
        largest.append(float((run_transformers(noisy) - exact).abs().max()))
    return MARGIN * min(largest)


def mtp_chains(case: Case, head: Head, tensors: Tensors, model: Any, folder: Path) -> list[str]:
    """The model's printable token after a prompt, and three guesses. transformers has the head's layers alone."""
    own = {name.removeprefix(head.prefix): values for name, values in tensors.items() if name.startswith(head.prefix)}
    projection = torch.from_numpy(np.concatenate([own[f"{name}.weight"] for name in head.projection], 1))
    inside = [name for name in own if name.startswith((head.token_norm, head.state_norm, *head.projection))]
    fusion = {name: own.pop(name) for name in inside}
    outside = {name: values for name, values in tensors.items() if "layers." not in name and "mtp." not in name}
    outside |= {like: own.pop(name) for name, like in head.copies.items()}
    if head.final_norm:
        outside |= dict.fromkeys([name for name in outside if "norm" in name], own.pop(f"{head.final_norm}.weight"))
    for index, (start, like) in enumerate(head.layers.items()):
        first = re.sub(r"\d+", str(index), like)
        outside |= {first + name.removeprefix(start): v for name, v in own.items() if name.startswith(start)}
    alone = load(case, case.config | head.config, outside, folder)

    width = case.config["hidden_size"]

    def normed(x: torch.Tensor, name: str) -> torch.Tensor:
        """Of each stream."""
        gain = 1 - neutral_value(case.config, "norm.weight") + torch.from_numpy(fusion[f"{name}.weight"])
        return torch.rms_norm(x.view(len(x), -1, width), [width], eps=case.config["rms_norm_eps"]) * gain.view(
            -1, width
        )

    def run(owner: Any, tokens: list[int], inputs: torch.Tensor | None = None) -> tuple[torch.Tensor, int]:
        """The states and the best printable token. With hyper-connections, a state is all streams before any norm."""
        first, last = owner.model.layers[0], owner.model.layers[-1]
        streams: list[torch.Tensor] = []
        hooks = [last.register_forward_hook(lambda _layer, _inputs, output: streams.append(output))]
        if inputs is not None:
            hooks.append(first.register_forward_pre_hook(lambda _layer, old: (inputs.view(old[0].shape), *old[1:])))
        final = owner.model(torch.tensor([tokens])).last_hidden_state[0]
        for hook in hooks:
            hook.remove()
        states = streams[0][0].flatten(1) if "hc_count" in case.config or "hc_mult" in case.config else final
        return states, int(PRINTABLE.start + owner.lm_head(final[-1])[PRINTABLE].argmax())

    def chain_after(prompt: list[int]) -> str:
        states, token = run(model, prompt)
        chain = [token]
        for _ in range(3):
            tokens = prompt[1:] + chain
            embedded = normed(alone.get_input_embeddings()(torch.tensor(tokens)), head.token_norm)
            estimates = normed(states, head.state_norm)
            joined = torch.cat([embedded.expand_as(estimates), estimates], -1)
            later, token = run(alone, tokens, joined @ projection.T)
            states = torch.cat([states, later[-1:]])
            chain.append(token)
        return bytes(chain).decode()

    return [chain_after(TEXT[:length]) for length in MTP_PROMPTS]


def convert_with_llama_cpp(case: Case, folder: Path, file: Path) -> Config:
    """Returns the architecture's keys. Only the tokenizer is ours, since the converter knows real ones alone."""
    conversion = importlib.import_module("conversion")
    settings = conversion.ModelBase.load_hparams(folder, False)
    family = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    # Through this transformers, it would take a dense Nemotron for a mixture, and miss Qwen4's sparse layers.
    is_misread = case.config["model_type"] in ("nemotron_h", "qwen4_exp_text")
    options = {"hparams": json.loads((folder / "config.json").read_text())} if is_misread else {}
    converter = family(folder, gguf.LlamaFileType.ALL_F32, file, **options)
    converter = getattr(converter, "impl", converter)  # Mistral 3 has one for each text model

    def write_bytes_as_tokens() -> None:
        converter.gguf_writer.add_tokenizer_model("gpt2")
        converter.gguf_writer.add_tokenizer_pre("gpt-2")
        converter.gguf_writer.add_token_list(byte_tokens())
        converter.gguf_writer.add_token_merges(["~ ~"])
        for key, value in case.llama_cpp_keys.items():
            converter.gguf_writer.add_uint32(key, value)

    converter.set_vocab = write_bytes_as_tokens
    converter.write()
    fields = gguf.GGUFReader(file).fields
    prefix = fields["general.architecture"].contents() + "."
    return {key: [field.types[-1].name, field.contents()] for key, field in fields.items() if key.startswith(prefix)}


def run_llama_cpp(file: Path) -> torch.Tensor:
    model = llama_cpp.Llama(str(file), n_ctx=256, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False)
    model.eval(TEXT)
    return of_next_tokens(torch.from_numpy(model.scores[: len(TEXT)]))


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 4) for value in values.tolist()]


def grouped(shapes: Shapes) -> list[list[object]]:
    """Names that differ only in their numbers share an entry: a pattern, a shape, and each set of numbers."""
    groups: dict[tuple[str, tuple[int, ...]], list[str]] = {}
    for name, shape in shapes.items():
        parts = name.split(".")
        pattern = ".".join("{}" if part.isdigit() else part for part in parts)
        groups.setdefault((pattern, tuple(shape)), []).append(".".join(filter(str.isdigit, parts)))
    return [[pattern, shape, " ".join(numbers)] for (pattern, shape), numbers in groups.items()]


def record(name: str, case: Case, scratch: Path) -> Config:
    shapes = shapes_of(case, scratch / "saved")
    tensors = seeded_tensors(case.config, shapes)
    body = {name: values for name, values in tensors.items() if not (case.head and name.startswith(case.head.prefix))}
    model = load(case, case.config, body, scratch / "plain")
    expected = run_transformers(model)
    tolerance = tolerance_of(model, "quantization_config" in case.config)
    result: Config = {"config": case.config, "wrapper": case.wrapper, "tensors": grouped(shapes)}
    result |= {"tolerance": round(tolerance, 4), "transformers": rounded(expected)}
    if case.head:
        result["mtp_chains"] = mtp_chains(case, case.head, tensors, model, scratch / "head")
    if case.llama_cpp_lacks:
        print(f"{name}: tolerance {tolerance:.4f}; llama.cpp lacks {case.llama_cpp_lacks}")
        return result

    folder = write_checkpoint(scratch / "published", case.config, tensors, case.wrapper)
    theirs, ours = scratch / "theirs.gguf", scratch / "ours.gguf"
    result["llama_cpp_keys"] = convert_with_llama_cpp(case, folder, theirs)
    result["llama_cpp_tensors"] = digest_of_tensors(theirs)
    result["llama_cpp"] = rounded(run_llama_cpp(theirs))
    subprocess.run([ROOT / "build/hunch", "convert", folder, "-o", ours, "--type", "f32"], check=True)
    errors = [np.abs((run_llama_cpp(file) - expected).numpy()).max() for file in (theirs, ours)]
    print(f"{name}: tolerance {tolerance:.4f}; llama.cpp is off by {errors[0]:.4f}, and {errors[1]:.4f} on our file")
    return result


def record_cases(usage: str, folder: str, names: list[str], fields_of: Callable[[str, Path], dict[str, Any]]) -> None:
    """Those that the command line names, or all. `fields_of` gets a case's name and a scratch folder."""
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("cases", nargs="*", default=names)
    options = parser.parse_args()
    sys.path.append(str(options.source))
    torch.set_grad_enabled(False)
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            fields = fields_of(name, Path(scratch))
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
        (ROOT / f"tests/data/{folder}/{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record_cases(__doc__, "families", list(CASES), lambda name, scratch: record(name, CASES[name], scratch))
