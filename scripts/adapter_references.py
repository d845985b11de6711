"""Records what peft computes for seeded adapters on small seeded models, in tests/data/adapters.json.

    python scripts/adapter_references.py

Needs torch, transformers and peft. The adapters are saved and loaded as peft does it, and run without being merged.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from safetensors.numpy import load_file
from seeded_checkpoint import TEXT, Config, seeded_tensors, ungrouped, write_adapter, write_checkpoint

DATA = Path(__file__).parent.parent / "tests/data"
MARGIN = 3  # over the largest change that rounding the weights to half precision makes

# The family, and LoraConfig's arguments.
CASES: dict[str, tuple[str, Config]] = {
    "plain": ("mistral-window", {"r": 4, "lora_alpha": 2, "target_modules": "all-linear"}),
    "patterns": (
        "qwen3",
        {"r": 4, "lora_alpha": 1, "use_rslora": True, "target_modules": ["q_proj", "v_proj", "down_proj"]}
        | {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {"layers.1.mlp.down_proj": 3}},
    ),
    "dora": ("mistral-window", {"r": 3, "lora_alpha": 2, "use_dora": True, "target_modules": ["k_proj", "up_proj"]}),
    "tied-embedding": ("qwen2", {"r": 2, "lora_alpha": 2, "target_modules": ["embed_tokens", "o_proj"]}),
    "saved-head": (
        "phi3-short",
        {"r": 4, "lora_alpha": 2, "target_modules": "all-linear", "modules_to_save": ["lm_head"]},
    ),
    "hybrid": ("qwen35", {"r": 4, "lora_alpha": 1, "target_modules": "all-linear"}),
}


def log_probs(model: Any) -> torch.Tensor:
    logits: torch.Tensor = model(torch.tensor([TEXT])).logits[0]
    return logits.log_softmax(-1)[range(len(TEXT) - 1), TEXT[1:]]


def record(family: str, arguments: Config, folder: Path) -> Config:
    case = json.loads((DATA / f"families/{family}.json").read_text())
    tensors = seeded_tensors(case["config"], ungrouped(case["tensors"]))
    write_checkpoint(folder / "base", case["config"], {k: v for k, v in tensors.items() if not k.startswith("mtp.")})

    def base() -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(folder / "base", attn_implementation="eager")

    peft.get_peft_model(base(), peft.LoraConfig(**arguments)).save_pretrained(folder, save_embedding_layers=False)
    shapes = {
        name: list(values.shape) for name, values in sorted(load_file(folder / "adapter_model.safetensors").items())
    }
    saved = json.loads((folder / "adapter_config.json").read_text())
    config = {key: sorted(v) if key == "target_modules" else v for key, v in saved.items() if v}
    config["base_model_name_or_path"] = ""
    model = peft.PeftModel.from_pretrained(base(), write_adapter(folder / "adapter", config, shapes))
    exact = log_probs(model)
    for weights in model.parameters():
        weights *= 1 + 2**-12 * torch.randn_like(weights)
    tolerance = MARGIN * float((log_probs(model) - exact).abs().max())
    return {"family": family, "config": config, "tensors": shapes, "tolerance": round(tolerance, 4)} | {
        "peft": [round(value, 4) for value in exact.tolist()]
    }


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    lines = []
    for name, (family, arguments) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            lines.append(f"{json.dumps(name)}: {json.dumps(record(family, arguments, Path(folder)))}")
    (DATA / "adapters.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
