import os
import warnings
from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from hunch import _native
from hunch._chat import ChatOptions, Objects, chat_of, well_formed
from hunch._hub import ModelName, OnProgress, hub_options, resolve

Tokens = Sequence[int] | NDArray[np.integer]


class Message(TypedDict):
    role: str
    content: str


def token_list(tokens: Tokens) -> list[int]:
    return tokens.tolist() if isinstance(tokens, np.ndarray) else list(tokens)


class Model:
    """A checked GGUF file with its tokenizer and chat template. Opening reads no weights. Thread-safe.

    `mmproj` names the file of the image encoder, which is otherwise found in or beside the model. False leaves it out.
    """

    def __init__(
        self,
        name: ModelName,
        on_progress: OnProgress | None = None,
        *,
        mmproj: str | os.PathLike[str] | Literal[False] | None = None,
    ) -> None:
        self.path = resolve(name, on_progress, wants_encoder=mmproj is None)
        modelfile = _native.Modelfile(os.fsencode(name), hub_options())
        if mmproj is not None:
            modelfile.set_projector(b"" if mmproj is False else os.fsencode(mmproj))
        self._native = _native.Model(self.path, hub_options(), modelfile)
        for line in self._native.warnings():
            warnings.warn(line, stacklevel=2)
        info = self._native.describe()
        self.name = info.name
        self.architecture = info.architecture
        self.layers = info.layers
        self.width = info.width
        self.vocabulary_size = info.vocabulary
        self.context_length = info.trained_context
        self.purpose = self._native.purpose().name  # "generation", "embedding" or "reranking"
        self.sees_images = self._native.sees_images()
        embedding = None if self.purpose == "generation" else _native.embedding_info(self._native)
        self.dimensions = embedding.dimensions if embedding else 0
        self.prompts = embedding.prompts if embedding else {}  # by name, for `prompt_name`

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r})"

    def tokenize(self, text: str) -> list[int]:
        """A raw prompt: markers such as "<|im_end|>" become their tokens, after one BOS if the model wants it."""
        return self._native.tokenize(well_formed(text))

    def detokenize(self, tokens: Tokens) -> str:
        """The text, without control tokens."""
        return self._native.detokenize(token_list(tokens))

    def render_chat(self, messages: Objects, tools: Objects | None = None, *, think: bool | None = None) -> str:
        """The prompt that asks for the next reply of a conversation."""
        return _native.render_chat(self._native, chat_of(messages, ChatOptions(tools=tools, think=think)))

    def tokenize_chat(self, messages: Objects, tools: Objects | None = None, *, think: bool | None = None) -> list[int]:
        """That prompt's tokens. A marker inside a message stays text."""
        return _native.prepare_chat(
            self._native, chat_of(messages, ChatOptions(tools=tools, think=think))
        ).request.prompt


class BlockModel:
    """A file of DFlash, DFlash2, DSpark, EAGLE-3 or Gemma 4's assistant. Opening reads no weights. Thread-safe."""

    def __init__(self, name: ModelName, on_progress: OnProgress | None = None) -> None:
        self.path = resolve(name, on_progress, wants_encoder=False)
        self._native = _native.BlockModel(self.path, hub_options())

    def __repr__(self) -> str:
        return f"BlockModel({str(self.path)!r})"
