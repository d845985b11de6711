"""All that a stopped run needs to go on. The file holds only tensors and plain data, and loading runs no code."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hunch import Error
from hunch.train.files import replacing, restrict_to_owner
from hunch.train.ranks import Ranks
from hunch.train.validation import Score

FORMAT = 1


class Record(NamedTuple):
    step: int
    training_loss: float  # since the record before
    held_out: Score


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0
    loss_sum: float = 0  # of the steps since the last record
    history: list[Record] = field(default_factory=list)
    best: Score | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)


@dataclass
class Checkpoint:
    settings: dict[str, object]  # that may not change on the way
    corpus: str  # a digest
    mask_token: int
    weights: dict[str, Tensor]
    optimizer: dict[str, Tensor]
    progress: Progress

    def save(self, path: Path) -> None:
        progress = self.progress
        facts = [FORMAT, self.settings, self.corpus, self.mask_token]
        facts += [progress.step, progress.seconds, progress.loss_sum, progress.history, progress.best]
        with replacing(path, is_private=True) as temporary, temporary.open("wb") as file:
            torch.save([json.dumps(facts), self.weights, self.optimizer, progress.best_weights], file)


def unusable(path: Path, why: str = "is damaged, or from another version") -> Error:
    return Error("bad_file", f"{path} {why}; --restart trains from the start")


def load_checkpoint(path: Path, settings: dict[str, object], ranks: Ranks) -> Checkpoint | None:
    """Only the first process needs to have the file."""
    restrict_to_owner(path)
    data = ranks.of_first(path.read_bytes() if ranks.is_first and path.exists() else b"")
    if not data:
        return None
    try:
        checkpoint = _parse(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))
    except Exception as fault:  # PyTorch raises many kinds for a damaged file.
        raise unusable(path) from fault
    for name, value in json.loads(json.dumps(settings)).items():
        if (earlier := checkpoint.settings.get(name)) != value:
            raise unusable(path, f"is from a run in which {name} was {earlier}, not {value}")
    return checkpoint


def _parse(content: Any) -> Checkpoint:
    facts, weights, optimizer, best_weights = content
    version, settings, corpus, mask_token, step, seconds, loss_sum, history, best = json.loads(facts)
    if version != FORMAT:
        raise ValueError(version)
    records = [Record(int(at), float(loss), Score(*map(float, score))) for at, loss, score in history]
    best = Score(*map(float, best)) if best else None
    progress = Progress(int(step), float(seconds), float(loss_sum), records, best, dict(best_weights))
    return Checkpoint(dict(settings), str(corpus), int(mask_token), dict(weights), dict(optimizer), progress)
