"""Records what transformers and llama.cpp compute for a small model of each family, in tests/data/families.

    python scripts/family_references.py LLAMA_CPP_SOURCE [CASE...]

Needs torch, transformers and llama-cpp-python, and the source of llama.cpp for its converter, with the `gguf` package
of that source. It also reports how llama.cpp runs the file that build/hunch converts.
"""

import argparse
import copy
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
import torch
import transformers
from family_cases import CASES, Case
from safetensors.numpy import load_file
from seeded_checkpoint import (
    MTP_PROMPTS,
    PRINTABLE,
    TEXT,
    Config,
    Shapes,
    Tensors,
    byte_tokens,
    digest_of_tensors,
    seeded_tensors,
    write_checkpoint,
)
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

import gguf

ROOT = Path(__file__).parent.parent
# The relative errors of one rounding: of the caches to half precision, and of MXFP4's inputs to 8 bits.
HALF_ERROR, BYTE_ERROR = 2**-12, 2**-8
MARGIN = 3  # over the largest change that such errors make


def in_floats(config: Config) -> Config:
    return {key: value for key, value in config.items() if key != "quantization_config"}


def shapes_of(case: Case, folder: Path) -> Shapes:
    """As transformers saves them, and as the published checkpoints have what it does not."""
    config = transformers.AutoConfig.for_model(**copy.deepcopy(in_floats(case.config)))
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    saved = load_file(folder / "model.safetensors")
    shapes = {name.replace("language_model.", ""): list(values.shape) for name, values in sorted(saved.items())}
    if "quantization_config" in case.config:
        for name in [name for name in shapes if name.endswith("_proj")]:
            count, inputs, outputs = shapes.pop(name)
            shapes[f"{name}_blocks"] = [count, outputs, inputs // 32, 16]
            shapes[f"{name}_scales"] = [count, outputs, inputs // 32]
    if case.has_mtp:
        width, last = config.hidden_size, f"model.layers.{config.num_hidden_layers - 1}."
        shapes |= {name.replace(last, "mtp.layers.0."): shape for name, shape in shapes.items() if last in name}
        shapes |= {f"mtp.{norm}.weight": [width] for norm in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
        shapes["mtp.fc.weight"] = [width, 2 * width]
    return shapes


def load(config: Config, tensors: Tensors, folder: Path) -> Any:
    tensors = {name: values for name, values in tensors.items() if not name.startswith("mtp.")}
    for name in [name.removesuffix("_blocks") for name in tensors if name.endswith("_blocks")]:
        parts = (torch.from_numpy(tensors.pop(name + suffix)) for suffix in ("_blocks", "_scales"))
        tensors[name] = convert_moe_packed_tensors(*parts, dtype=torch.float32).numpy()
    write_checkpoint(folder, in_floats(config), tensors)
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(report.values()), report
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


def mtp_chains(case: Case, tensors: Tensors, model: Any, folder: Path) -> list[str]:
    """The model's printable token after a prompt, and three guesses. transformers has the head's layer alone."""
    layer = {name.replace("mtp.", "model."): values for name, values in tensors.items() if "mtp.layers." in name}
    layer |= {name: tensors[name] for name in ("model.embed_tokens.weight", "lm_head.weight")}
    layer["model.norm.weight"] = tensors["mtp.norm.weight"]
    head = load(case.config | {"num_hidden_layers": 1, "layer_types": ["full_attention"]}, layer, folder)

    def normed(x: torch.Tensor, kind: str) -> torch.Tensor:
        gain = 1 + torch.from_numpy(tensors[f"mtp.pre_fc_norm_{kind}.weight"])
        return torch.rms_norm(x, x.shape[-1:], gain, case.config["rms_norm_eps"])

    def best(state: torch.Tensor) -> int:
        return int(PRINTABLE.start + model.lm_head(state)[PRINTABLE].argmax())

    def chain_after(prompt: list[int]) -> str:
        states = model.model(torch.tensor([prompt])).last_hidden_state[0]
        chain = [best(states[-1])]
        for _ in range(3):
            embedded = head.model.embed_tokens(torch.tensor(prompt[1:] + chain))
            joined = torch.cat([normed(embedded, "embedding"), normed(states, "hidden")], -1)
            inputs = joined @ torch.from_numpy(tensors["mtp.fc.weight"]).T
            states = torch.cat([states, head.model(inputs_embeds=inputs[None]).last_hidden_state[0, -1:]])
            chain.append(best(states[-1]))
        return bytes(chain).decode()

    return [chain_after(TEXT[:length]) for length in MTP_PROMPTS]


def convert_with_llama_cpp(folder: Path, file: Path) -> Config:
    """Returns the architecture's keys. Only the tokenizer is ours, since the converter knows real ones alone."""
    conversion = importlib.import_module("conversion")
    settings = conversion.ModelBase.load_hparams(folder, False)
    family = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    converter = family(folder, gguf.LlamaFileType.ALL_F32, file)
    converter = getattr(converter, "impl", converter)  # Mistral 3 has one for each text model

    def write_bytes_as_tokens() -> None:
        converter.gguf_writer.add_tokenizer_model("gpt2")
        converter.gguf_writer.add_tokenizer_pre("gpt-2")
        converter.gguf_writer.add_token_list(byte_tokens())
        converter.gguf_writer.add_token_merges(["~ ~"])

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
    model = load(case.config, tensors, scratch / "plain")
    expected = run_transformers(model)
    tolerance = tolerance_of(model, "quantization_config" in case.config)
    result: Config = {"config": case.config, "wrapper": case.wrapper, "tensors": grouped(shapes)}
    result |= {"tolerance": round(tolerance, 4), "transformers": rounded(expected)}
    if case.has_mtp:
        result["mtp_chains"] = mtp_chains(case, tensors, model, scratch / "head")
    if case.llama_cpp_lacks:
        print(f"{name}: tolerance {tolerance:.4f}; llama.cpp lacks {case.llama_cpp_lacks}")
        return result

    folder = write_checkpoint(scratch / "published", case.config, tensors, case.wrapper)
    theirs, ours = scratch / "theirs.gguf", scratch / "ours.gguf"
    result["llama_cpp_keys"] = convert_with_llama_cpp(folder, theirs)
    result["llama_cpp_tensors"] = digest_of_tensors(theirs)
    result["llama_cpp"] = rounded(run_llama_cpp(theirs))
    subprocess.run([ROOT / "build/hunch", "convert", folder, "-o", ours, "--type", "f32"], check=True)
    errors = [np.abs((run_llama_cpp(file) - expected).numpy()).max() for file in (theirs, ours)]
    print(f"{name}: tolerance {tolerance:.4f}; llama.cpp is off by {errors[0]:.4f}, and {errors[1]:.4f} on our file")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options = parser.parse_args()
    sys.path.append(str(options.source))
    torch.set_grad_enabled(False)
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            fields = record(name, CASES[name], Path(scratch))
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
        (ROOT / f"tests/data/families/{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
