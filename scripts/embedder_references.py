"""Records what sentence-transformers computes for embedder_cases.py and for three real models.

    python scripts/embedder_references.py [FOLDER]

It needs PyTorch and sentence-transformers, which the tests then do not. FOLDER may hold the real models under their
short names; otherwise they are downloaded.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import sentence_transformers
import torch
from embedder_cases import CASES, INSTRUCTION, QUERY, RERANK_PROMPT, TEXTS, Case
from numpy.typing import NDArray
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

OUTPUT = Path(__file__).parents[1] / "tests/data/embedders"
REAL_EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
REAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
REAL_TEXTS = [
    "Paris is the capital and the largest city of France.",
    "Berlin ist die Hauptstadt Deutschlands, und größer als Köln.",
    "東京は日本の首都です。 Москва — столица России.",
    "for (int i = 0; i < n; ++i) sum += x[i];  // 42 🙂",
    "ok",
    "Lyon lies where the Rhône meets the Saône. It was the capital of Roman Gaul, and is now known for its food. " * 3,
]


def options() -> dict[str, Any]:
    return {"device": "cpu", "model_kwargs": {"use_kernels": False}}


def outputs(model: Any, case: Case, folder: Path) -> NDArray[Any]:
    """An embedder's vectors, the last of which has the prompt "query" if there is one, or a reranker's logits."""
    if not case.ranks:
        return np.array([*model.encode(TEXTS), model.encode(QUERY, prompt_name="query")])
    if isinstance(model, CrossEncoder):
        return np.array(model.predict([(QUERY, text) for text in TEXTS], activation_fn=torch.nn.Identity()))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    scores = []
    for text in TEXTS:
        prompt = RERANK_PROMPT.format(instruction=INSTRUCTION, query=QUERY, document=text)
        logits = model(tokenizer(prompt, return_tensors="pt").input_ids).logits[0]
        yes, no = tokenizer.convert_tokens_to_ids(["yes", "no"])
        scores.append(float(logits[0] if logits.ndim == 1 else logits[-1, yes] - logits[-1, no]))
    return np.array(scores)


def load(case: Case, folder: Path) -> Any:
    if not case.ranks:
        return SentenceTransformer(str(folder), **options())
    if case.config["model_type"] != "qwen3" or "modules.json" in case.files:
        return CrossEncoder(str(folder), **options())
    # The first releases of Qwen3-Reranker leave the prompt to their user.
    kind = AutoModelForCausalLM if case.class_name.endswith("CausalLM") else AutoModelForSequenceClassification
    return kind.from_pretrained(folder, use_kernels=False)


def record(case: Case, folder: Path) -> dict[str, Any]:
    """The tolerance is three times the change when each weight gets the error of one rounding to half precision."""
    replace(case, config=case.config_for_transformers or case.config).write(folder)
    model = load(case, folder)
    exact = outputs(model, case, folder)
    torch.manual_seed(0)
    for weights in model.parameters():
        weights *= 1 + 2.0**-11 * (2 * torch.rand_like(weights) - 1)
    tolerance = 3 * np.abs(outputs(model, case, folder) - exact).max()
    return {"tolerance": float(f"{tolerance:.2g}"), "outputs": exact.astype(float).round(6).tolist()}


def record_real(local: Path | None) -> dict[str, Any]:
    def place(name: str) -> str:
        return str(local / name.partition("/")[2]) if local else name

    found = {name: SentenceTransformer(place(name), **options()).encode(REAL_TEXTS) for name in REAL_EMBEDDERS}
    pairs = [(QUERY, text) for text in REAL_TEXTS]
    logits = CrossEncoder(place(REAL_RERANKER), **options()).predict(pairs, activation_fn=torch.nn.Identity())
    rounded = {
        name: values.astype(float).round(4).tolist() for name, values in (found | {REAL_RERANKER: logits}).items()
    }
    return {"texts": REAL_TEXTS} | rounded


def save(name: str, entries: dict[str, Any]) -> None:
    entries = {"sentence_transformers": sentence_transformers.__version__} | entries
    lines = [f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in entries.items()]
    OUTPUT.mkdir(exist_ok=True)
    (OUTPUT / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    save("real.json", record_real(Path(sys.argv[1]) if len(sys.argv) > 1 else None))
    with tempfile.TemporaryDirectory() as scratch:
        save("seeded.json", {name: record(case, Path(scratch) / name) for name, case in CASES.items()})


if __name__ == "__main__":
    main()
