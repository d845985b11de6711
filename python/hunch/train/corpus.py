"""Reads and checks the corpus of `hunch teach`, and holds some of it out."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hunch import Error, Model

VERSION = 1
LONGEST_LINE = 64 << 20
HELD_OUT_SHARE = 0.05
HELD_OUT_ANCHORS = 6000  # tell acceptance to about 2%; more would cost training time

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Text:
    tokens: NDArray[np.int32]  # the prompt, then the answer
    prompt_length: int

    @property
    def anchors(self) -> range:
        """The positions from which a block can start: those of the answer that have a token after them."""
        return range(self.prompt_length, len(self.tokens) - 1)

    @cached_property
    def prompt_digest(self) -> str:
        return hashlib.sha256(self.tokens[: self.prompt_length].tobytes()).hexdigest()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.prompt_digest.encode() + self.tokens.tobytes()).hexdigest()[:32]


def count_anchors(texts: Sequence[Text]) -> int:
    return sum(len(text.anchors) for text in texts)


def _ids(record: dict[str, object], key: str, target: Model) -> list[int]:
    ids = record.get(key)
    if not isinstance(ids, list) or any(type(each) is not int for each in ids):
        raise ValueError(f'"{key}" must be a list of token ids')
    if ids and not 0 <= min(ids) <= max(ids) < target.vocabulary_size:
        raise ValueError(f'"{key}" has an id outside the model\'s {target.vocabulary_size} tokens')
    return ids


def _text(record: object, target: Model) -> Text:
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    if type(record.get("version")) is not int or record["version"] != VERSION:
        raise ValueError(f'"version" must be {VERSION}')
    if type(record.get("index")) is not int or record["index"] < 0:
        raise ValueError('"index" must be a whole number')
    prompt, answer = _ids(record, "prompt_ids", target), _ids(record, "ids", target)
    if not prompt:
        raise ValueError('"prompt_ids" is empty')
    if len(prompt) + len(answer) - 1 > target.context_length:
        raise ValueError(f"longer than the model's context of {target.context_length} tokens")
    return Text(np.array(prompt + answer, np.int32), len(prompt))


def _texts_in(file: Path, target: Model) -> Iterator[Text]:
    with file.open("rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE + 1), b""), 1):
            if len(line) > LONGEST_LINE:
                raise Error("bad_file", f"{file}:{number}: longer than {LONGEST_LINE >> 20} MiB")
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                if line.endswith(b"\n"):
                    raise Error("bad_file", f"{file}:{number}: not JSON") from None
                log.warning("%s:%d is unfinished, and is left out", file, number)
                return
            try:
                yield _text(record, target)
            except ValueError as fault:
                raise Error("bad_file", f"{file}:{number}: {fault}") from None


def read_corpus(folder: Path, target: Model) -> list[Text]:
    """The distinct texts that have an anchor, in an order that does not depend on how they lie in the files."""
    if not folder.is_dir():
        raise Error("not_found", f"{folder} is not a folder")
    files = [file for file in sorted(folder.glob("*.jsonl")) if not file.name.startswith(".") and file.is_file()]
    if not files:
        raise Error("not_found", f"{folder} has no .jsonl file; `hunch teach` writes them")
    texts = {text.digest: text for file in files for text in _texts_in(file, target) if text.anchors}
    return sorted(texts.values(), key=lambda text: (text.prompt_digest, text.digest))


def split(texts: Sequence[Text]) -> tuple[list[Text], list[Text]]:
    """Those to train on, and those held out. All answers to one prompt fall on the same side."""
    by_prompt: dict[str, list[Text]] = {}
    for text in texts:
        by_prompt.setdefault(text.prompt_digest, []).append(text)
    if len(by_prompt) < 2:
        raise Error("invalid_argument", "the corpus needs answers to at least two prompts, since one is held out")
    groups = [by_prompt[digest] for digest in sorted(by_prompt)]
    wanted = min(HELD_OUT_SHARE * count_anchors(texts), HELD_OUT_ANCHORS)
    held_out: list[Text] = []
    while count_anchors(held_out) < wanted and len(groups) > 1:
        held_out += groups.pop()
    return [text for group in groups for text in group], held_out
