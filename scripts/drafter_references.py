"""Records what its maker's code computes for a small drafter of each layout, in tests/data/drafters.

    python scripts/drafter_references.py LLAMA_CPP_SOURCE [CASE...]

Needs what family_references.py does, and the packages `speculators` 0.9.0 and `dflash` 0.1.0. With `speculators`,
transformers must be 5.19 or older.
"""

import copy
import importlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import family_cases
import torch
import transformers
from drafter_cases import CASES, CONTEXTS, TARGETS, Case, drafter_tensors, write_drafter
from family_references import HALF_ERROR, MARGIN, grouped, load, record_cases, rounded, shapes_of
from seeded_checkpoint import TEXT, VOCABULARY, Config, byte_tokens, digest_of_tensors, seeded_tensors

import gguf

BEST = 6  # logits of each row that are recorded
TOKENS = torch.tensor([TEXT])
FAULTS = ("keys of sliding_attention", "keys of full_attention", "state of the layer before", "position before")
NO_SCORE = torch.full([VOCABULARY], -torch.inf)


def states_of(target: Any) -> list[torch.Tensor]:
    """The input of each layer, and then the last one's output, which transformers would give normed."""
    states: list[torch.Tensor] = []
    parts = [*target.model.layers, target.model.norm]
    hooks = [part.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0])) for part in parts]
    target(TOKENS)
    for hook in hooks:
        hook.remove()
    return states


def build(case: Case) -> Any:
    config = copy.deepcopy(case.meaning or case.config)
    if case.maker == "assistant":
        settings = transformers.AutoConfig.for_model(**config)
        return transformers.AutoModelForCausalLM.from_config(settings, attn_implementation="eager")
    if case.maker == "dflash":
        return importlib.import_module("dflash").DFlash2DraftModel(transformers.Qwen3Config(**config))
    package = importlib.import_module("speculators")
    kind = {"eagle3": "Eagle3", "dflash2": "DFlash2"}[case.maker]
    settings = getattr(package, kind + "SpeculatorConfig")(**config)
    settings.transformer_layer_config._attn_implementation = "eager"
    return getattr(package, kind + "DraftModel")(settings)


def eagle3_rows(drafter: Any, target: Any, context: int, depth: int) -> list[torch.Tensor]:
    """Its training pass follows the text from every position at once."""
    states, layers = states_of(target), target.config.num_hidden_layers
    taps = torch.cat([states[i] for i in drafter.target_layer_ids or (2, layers // 2, layers - 3)], -1)
    steps: list[torch.Tensor] = []
    hook = drafter.lm_head.register_forward_hook(lambda _, __, logits: steps.append(logits[0, context - 2]))
    drafter(taps[:, :-1], TOKENS[:, 1:], torch.zeros_like(TOKENS[:, 1:]), ttt_steps=depth)
    hook.remove()
    ids = torch.arange(len(steps[0])) + (0 if drafter.d2t is None else drafter.d2t)
    return [NO_SCORE.scatter(0, ids, logits) for logits in steps]


def dflash_rows(drafter: Any, target: Any, context: int, depth: int) -> list[torch.Tensor]:
    package = importlib.import_module("dflash.model")
    taps = package.extract_context_feature(states_of(target), drafter.target_layer_ids)[:, : context - 1]
    block = torch.tensor([[TEXT[context - 1]] + [drafter.mask_token_id] * (drafter.block_size - 1)])
    embedded = target.model.embed_tokens(block) * drafter.config.dflash_config.get("input_embedding_scale", 1)
    positions = torch.arange(context - 1 + drafter.block_size)[None]
    hidden = drafter(position_ids=positions, noise_embedding=embedded, target_hidden=taps)[:, 1:]
    rows = []
    for row in range(depth):  # it shows the selector's scores only as probabilities, when it samples
        _, candidates, shares = drafter.propose(hidden[:, [row]], TOKENS[:, context - 1 + row], target.lm_head, 1.0)
        rows.append(NO_SCORE.scatter(0, candidates[0, 0], shares[0, 0].log()))
    return rows


def dflash2_rows(drafter: Any, target: Any, context: int, depth: int) -> list[torch.Tensor]:
    states = states_of(target)
    taps = torch.cat([states[i] for i in drafter.target_layer_ids], -1)
    anchor = torch.arange(len(TEXT))[None] == context - 1
    hidden, logits, *_ = drafter._backbone_forward(
        taps, TOKENS, anchor, states[-1], torch.zeros_like(TOKENS), max_anchors=1
    )
    before = TOKENS[0, context - 1 :][:depth]
    candidates, scores = drafter.candidate_selector.select(logits[0, :depth], hidden[0, :depth], before)
    return [NO_SCORE.scatter(0, *row) for row in zip(candidates, scores, strict=True)]


def assistant_rows(drafter: Any, target: Any, context: int, depth: int, fault: str = "") -> list[torch.Tensor]:
    if fault.startswith("keys"):  # of the layer of the same type before the right one
        target = copy.deepcopy(target)
        *_, wrong, right = (each.self_attn for each in target.model.layers if each.self_attn.layer_type in fault)
        wrong.store_full_length_kv, right.store_full_length_kv = True, False
    read = target.model(TOKENS[:, : context - 1], return_shared_kv_states=True)
    state, rows = read.last_hidden_state[:, -1:], []
    if fault == "state of the layer before":
        state = target.model.norm(states_of(target)[-2][:, [context - 2]])
    position = torch.tensor([[context - 1 - (fault == "position before")]])
    for token in TEXT[context - 1 :][:depth]:
        inputs = torch.cat([target.get_input_embeddings()(torch.tensor([[token]])), state], -1)
        output = drafter(inputs_embeds=inputs, position_ids=position, shared_kv_states=read.shared_kv_states)
        state, logits = output.last_hidden_state, output.logits[0, 0]
        is_unscored = (logits == logits.min()) & drafter.config.use_ordered_embeddings
        rows.append(logits.masked_fill(is_unscored, -torch.inf))
    return rows


MAKERS: dict[str, Callable[..., list[torch.Tensor]]] = {
    "eagle3": eagle3_rows,
    "dflash": dflash_rows,
    "dflash2": dflash2_rows,
    "assistant": assistant_rows,
}


def log_probs_of(case: Case, drafter: Any, target: Any, *fault: str) -> torch.Tensor:
    rows = [row for context in CONTEXTS for row in MAKERS[case.maker](drafter, target, context, case.depth, *fault)]
    return torch.stack(rows).log_softmax(-1)


def best_of(log_probs: torch.Tensor) -> Config:
    best, ids = log_probs.topk(BEST)
    [scored] = set(log_probs.isfinite().sum(1).tolist())
    return {"scored": scored, "ids": ids.tolist(), "log_probs": [rounded(row) for row in best]}


def answers_of(case: Case, drafter: Any, target: Any) -> Config:
    """The tolerance is derived as in family_references.py."""
    exact = log_probs_of(case, drafter, target)
    best, ids = exact.topk(BEST)
    torch.manual_seed(0)
    largest = []
    for _ in range(3):
        noisy = copy.deepcopy((drafter, target))
        for weights in (*noisy[0].parameters(), *noisy[1].parameters()):
            weights *= 1 + HALF_ERROR * torch.randn_like(weights)
        largest.append(float((log_probs_of(case, *noisy).gather(1, ids) - best).abs().max()))
    return {"tolerance": round(MARGIN * min(largest), 4)} | best_of(exact)


def convert_with_llama_cpp(folder: Path, target: Path, file: Path) -> Config:
    """Returns the keys that a drafter reads. Only the tokenizer is ours, since the converter knows real ones alone."""
    conversion = importlib.import_module("conversion")
    settings = conversion.ModelBase.load_hparams(folder, False)
    family = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    converter = family(folder, gguf.LlamaFileType.ALL_F32, file, target_model_dir=target)

    def write_tokens() -> None:
        converter.gguf_writer.add_token_list(byte_tokens())
        if "dflash_config" in settings:
            converter.gguf_writer.add_mask_token_id(settings["dflash_config"]["mask_token_id"])

    converter.set_vocab = write_tokens
    converter.write()
    fields = gguf.GGUFReader(file).fields
    wanted = (fields["general.architecture"].contents() + ".", "tokenizer.ggml.mask_token_id")
    return {key: [field.types[-1].name, field.contents()] for key, field in fields.items() if key.startswith(wanted)}


def record(case: Case, scratch: Path) -> Config:
    target_config = TARGETS[case.target]
    target_shapes = shapes_of(family_cases.Case(target_config), scratch / "saved")
    target = load(
        family_cases.Case(target_config),
        target_config,
        seeded_tensors(target_config, target_shapes),
        scratch / "target",
    )

    drafter = build(case).eval()
    weights = drafter.state_dict()
    unsaved = (*case.lacks, "verifier_", *["lm_head"] * (case.maker == "assistant"))
    saved = {name.replace("codebook.weight", "codebook"): name for name in weights if not name.startswith(unsaved)}
    shapes = {name: list(weights[own].shape) for name, own in sorted(saved.items())}
    tensors = drafter_tensors(shapes)
    for name, own in saved.items():
        weights[own].copy_(torch.from_numpy(tensors[name]))
    borrowed = {"embed_tokens.weight": target.get_input_embeddings().weight, "lm_head.weight": target.lm_head.weight}
    for name in case.lacks:
        weights[name].copy_(borrowed[name])

    result: Config = {"target": grouped(target_shapes), "tensors": grouped(shapes)}
    result["maker"] = answers_of(case, drafter, target)
    if case.target == "gemma4-large":  # which has two layers of each type, all with keys of their own
        result["misread"] = {fault: best_of(log_probs_of(case, drafter, target, fault)) for fault in FAULTS}
    if not case.llama_cpp_converts:
        return result
    folder, file = write_drafter(scratch / "published", case, case.config, tensors), scratch / "theirs.gguf"
    shutil.copy(scratch / "target/tokenizer.json", folder)  # for an assistant, the converter counts its tokens
    result["llama_cpp_keys"] = convert_with_llama_cpp(folder, scratch / "target", file)
    result["llama_cpp_tensors"] = digest_of_tensors(file)
    if case.config.get("use_ordered_embeddings"):
        drafter.config.use_ordered_embeddings = False
        result["without_centroids"] = answers_of(case, drafter, target)
    return result


if __name__ == "__main__":
    record_cases(__doc__, "drafters", list(CASES), lambda name, scratch: record(CASES[name], scratch))
