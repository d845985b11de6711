import json
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from hunch import _native
from hunch._hub import ModelName, OnProgress, hub_options, resolve_model

Tokens = Sequence[int] | NDArray[np.integer]
# Messages or tools, in the shapes of OpenAI's chat API.
Objects = Sequence[Mapping[str, object]]


class Message(TypedDict):
    role: str
    content: str


def token_list(tokens: Tokens) -> list[int]:
    return tokens.tolist() if isinstance(tokens, np.ndarray) else list(tokens)


def json_list(objects: Objects | None) -> str:
    return json.dumps([dict(each) for each in objects or ()])


def well_formed(text: str) -> str:
    """Replaces each half of a surrogate pair that stands alone, which UTF-8 cannot hold, by U+FFFD."""
    return str.encode(text, "utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class Model:
    """A checked GGUF file with its tokenizer and chat template. Opening reads no weights. Thread-safe."""

    def __init__(self, name: ModelName, on_progress: OnProgress | None = None) -> None:
        self.path = resolve_model(name, on_progress)
        self._native = _native.Model(self.path, hub_options(), _native.Modelfile(os.fsencode(name), hub_options()))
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
        """A raw prompt: markers such as "<|im_end|>" become their tokens, after one BOS if the model wants it."""
        return self._native.tokenize(well_formed(text))

    def detokenize(self, tokens: Tokens) -> str:
        """The text, without control tokens."""
        return self._native.detokenize(token_list(tokens))

    def render_chat(self, messages: Objects, tools: Objects | None = None) -> str:
        """The prompt that asks for the next reply of a conversation."""
        return self._native.render_chat(json_list(messages), json_list(tools))

    def tokenize_chat(self, messages: Objects, tools: Objects | None = None) -> list[int]:
        """That prompt's tokens. A marker inside a message stays text."""
        return self._native.chat_request(json_list(messages), json_list(tools)).prompt


class BlockModel:
    """A file of DFlash, DFlash2, DSpark, EAGLE-3 or Gemma 4's assistant. Opening reads no weights. Thread-safe."""

    def __init__(self, name: ModelName, on_progress: OnProgress | None = None) -> None:
        self.path = resolve_model(name, on_progress)
        self._native = _native.BlockModel(self.path, hub_options())

    def __repr__(self) -> str:
        return f"BlockModel({str(self.path)!r})"
