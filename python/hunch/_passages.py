"""Runs texts through an embedding model or a reranker."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hunch import _native
from hunch._chat import well_formed
from hunch._error import Error

# Where a text that is too long loses tokens. True is the end, and with False such a text is an error.
Truncate = bool | Literal["end", "start"]


@dataclass(frozen=True)
class Ranked:
    index: int  # among the documents
    score: float  # from 0 to 1
    logit: float


def passage_options(
    max_tokens: int, truncate: Truncate, prompt_name: str | None, prompt: str | None
) -> _native.PassageOptions:
    where = _native.Truncation
    choices: dict[Truncate, _native.Truncation] = {
        False: where.none,
        True: where.end,
        "end": where.end,
        "start": where.start,
    }
    if truncate not in choices:
        raise TypeError(f"truncate cannot be {truncate!r}")
    prompt_name, prompt = (None if each is None else well_formed(each) for each in (prompt_name, prompt))
    return _native.PassageOptions(max_tokens, choices[truncate], prompt_name, prompt)


def tokenize_all(texts: Iterable[str], tokenize: Callable[[str], _native.Passage]) -> list[_native.Passage]:
    """Before any pass, so that a bad text near the end wastes little work."""
    passages = []
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"the text at index {index} is a {type(text).__name__}, not a str")
        try:
            passages.append(tokenize(well_formed(text)))
        except Error as error:
            raise Error(error.kind, f"at index {index}: {error}") from None
    return passages


def vectors_of(
    engine: _native.Engine, passages: list[_native.Passage], dimensions: int, normalize: bool | None
) -> NDArray[np.float32]:
    vectors = np.empty((len(passages), dimensions), np.float32)
    for first in range(0, len(passages), _native.max_passages):
        part = slice(first, first + _native.max_passages)
        job = engine.submit(_native.prepare_passages(passages[part], dimensions, normalize), None)
        try:
            # Python handles signals between passes, since each is a call of its own.
            while (rows := job.advance_passages()) is None:
                pass
        finally:
            job.cancel()
        vectors[part] = rows
    return vectors
