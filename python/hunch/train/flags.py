"""The command line. It needs no PyTorch, so that --help is quick."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from hunch.train.options import Design, Job, Recipe

DEFAULT_MODEL = "hf://HuggingFaceTB/SmolLM2-1.7B-Instruct"  # the program's


def _number(kind: Callable[[str], float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not low <= value <= high or value == math.inf:
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {bounds}")
        return value

    return number


def _layer_list(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError("must be layer numbers between commas") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hunch train",
        description="Trains a block drafter on a corpus from `hunch teach`. The same command resumes a stopped run.",
        epilog="Example: hunch train -m model.gguf corpus/ -o drafter.gguf --minutes 60",
        allow_abbrev=False,
    )
    group = parser.add_argument_group("the job")

    def flag(*names: str, says: str, **options: Any) -> None:
        name = names[-1].lstrip("-").replace("-", "_")
        default = next((getattr(each, name) for each in (Job, Design, Recipe) if hasattr(each, name)), None)
        if default and "action" not in options:
            says += f" ({default})"
        options.setdefault("default", default)
        group.add_argument(*names, help=says, **options)

    count, whole, share = _number(int, 1), _number(int, 0), _number(float, 0, 1)
    switch = argparse.BooleanOptionalAction
    flag("corpus", type=Path, says="a folder of .jsonl files")
    flag("-m", "--model", default=DEFAULT_MODEL, says="the target, as the file that will be served")
    flag("-o", "--output", type=Path, required=True, says="the drafter's GGUF file")
    flag("--minutes", type=_number(float, 0.01), says="the most time for training, once the features are cached")
    flag("--epochs", type=_number(float, 0), says="the most passes over the corpus")
    flag("--steps", type=whole, says="in place of --epochs; 0 writes an untrained drafter")
    flag("--validations", type=count, says="in the whole run")
    flag("--restart", action="store_true", says="ignore the checkpoint")
    flag("--features", type=Path, says="the folder that caches features (in hunch's cache)")
    flag("--matrix-type", choices=["q8_0", "f16", "f32"], says="in the output")
    flag("--device", choices=["cpu", "cuda"], says="(a GPU if there is one)")
    flag("--precision", choices=["bf16", "f32"], says="of a step's products (bf16 if the device is made for it)")
    flag("-t", "--threads", type=whole, says="of each process (the cores, shared out)")

    group = parser.add_argument_group("the design, for experiments")
    flag("--taps", type=_layer_list, says="target layers whose outputs are read, from 0, as in 1,22,30")
    flag("--layers", type=_number(int, 1, 64), says="of the drafter")
    flag("--heads", type=_number(int, 1, 1024), says="(as many as fill the width, up to 16)")
    flag("--kv-heads", type=count, says="(as many as heads)")
    flag("--head-size", type=_number(int, 8, 256), says="of each head")
    flag("--ffn", type=_number(int, 1, 2**22), says="the feed-forward width")
    flag("--block", type=_number(int, 2, 32), says="rows in a block")
    flag("--sample-from-anchor", action=switch, says="row 0 predicts a token too (on with a Markov head)")
    flag("--markov-rank", type=whole, says="0 for plain DFlash")
    flag("--vocabulary", type=whole, says="tokens that may be drafted; 0 for all")
    flag("--window", type=whole, says="of sliding layers; 0 for none")
    flag("--full-layers", type=_layer_list, says="drafter layers that do not slide")
    flag("--causal", action=switch, says="attention inside the block (on)")

    group = parser.add_argument_group("the recipe, for experiments")
    flag("--optimizer", choices=["soap", "adamw"], says="of the matrices")
    flag("--learning-rate", type=share, says="at its peak")
    flag("--weight-decay", type=share, says="of the matrices and tables")
    flag("--dropout", type=_number(float, 0, 0.9), says="of the fused features")
    flag("--batch", type=count, says="anchors in each step of each process")
    flag("--row-decay", type=_number(float, 0.01, 1), says="the weight of a row against the one before")
    flag("--hard-share", type=share, says="of the label that is the actual token")
    flag("--scored-tokens", type=_number(int, 16), says="of the draft vocabulary in each step")
    flag("--wired-heads", action=switch, says="start attention from two useful patterns (on)")
    flag("--seed", type=_number(int, 0, 2**32 - 1), says="of the weights and the order of the corpus")
    return parser


def parse(arguments: list[str]) -> Job:
    values = vars(_parser().parse_args(arguments))
    design = Design(**{each.name: values.pop(each.name) for each in fields(Design) if each.name in values})
    recipe = Recipe(**{each.name: values.pop(each.name) for each in fields(Recipe)})
    return Job(design=design, recipe=recipe, **values)
