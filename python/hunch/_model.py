import warnings
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from hunch import _native
from hunch._hub import ModelName, OnProgress, hub_options, resolve_model

Tokens = Sequence[int] | NDArray[np.integer]


class Message(TypedDict):
    role: str
    content: str


def token_list(tokens: Tokens) -> list[int]:
    return tokens.tolist() if isinstance(tokens, np.ndarray) else list(tokens)


def _turns(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [(message["role"], message["content"]) for message in messages]


class Model:
    """A checked GGUF file with its tokenizer and chat template. Opening reads no weights. Thread-safe."""

    def __init__(self, name: ModelName, on_progress: OnProgress | None = None) -> None:
        self.path = resolve_model(name, on_progress)
        self._native = _native.Model(self.path, hub_options())
        for line in self._native.warnings():
            warnings.warn(line, stacklevel=2)
        info = self._native.describe()
        self.name = info.name
        self.architecture = info.architecture
        self.layers = info.layers
        self.width = info.width
        self.vocabulary_size = info.vocabulary
        self.context_length = info.trained_context

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r})"

    def tokenize(self, text: str) -> list[int]:
        """A raw prompt: markers such as "<|im_end|>" become their tokens, and BOS is added if the model wants it."""
        return self._native.tokenize(text)

    def detokenize(self, tokens: Tokens) -> str:
        """The text, without control tokens."""
        return self._native.detokenize(token_list(tokens))

    def render_chat(self, messages: Sequence[Message]) -> str:
        """The prompt that asks for the next reply of a conversation."""
        return self._native.render_chat(_turns(messages))

    def tokenize_chat(self, messages: Sequence[Message]) -> list[int]:
        """That prompt's tokens. A marker inside a message stays text."""
        return self._native.tokenize_chat(_turns(messages))


class BlockModel:
    """A checked file of a block drafter (DFlash or DSpark). Opening reads no weights. Thread-safe."""

    def __init__(self, name: ModelName, on_progress: OnProgress | None = None) -> None:
        self.path = resolve_model(name, on_progress)
        self._native = _native.BlockModel(self.path, hub_options())

    def __repr__(self) -> str:
        return f"BlockModel({str(self.path)!r})"
