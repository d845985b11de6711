import atexit
import logging
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Unpack, cast

import numpy as np
from numpy.typing import NDArray

from hunch import _native
from hunch._chat import ChatOptions, FormatOptions, Objects, chat_of, output_format, well_formed
from hunch._error import Error
from hunch._hub import ModelName, hub_options, resolve_model
from hunch._model import BlockModel, Model, Tokens, token_list
from hunch._passages import Ranked, Truncate, passage_options, tokenize_all, vectors_of
from hunch._reply import Reply
from hunch._stream import Stream, log_notices

_native.prefer_ggml_in(os.environb.get(b"GGML_ROOT", b""))

# A string is one message from the user. For a raw prompt, pass Model.tokenize(text).
Prompt = str | Objects | Tokens


class RequestOptions(ChatOptions, total=False):
    """Settings that are left out take the model's own defaults, such as those of its Modelfile in Ollama."""

    max_tokens: int | None
    seed: int | None
    stop: Sequence[str]
    stop_loops: bool
    log_probs: bool
    top_logprobs: int
    prompt_log_probs: bool
    speculate: bool
    prediction: str
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    frequency_penalty: float
    presence_penalty: float
    penalty_window: int
    logit_bias: Mapping[int, float]


@dataclass(frozen=True)
class PlainTree:
    """DDTree as published: the block drafter alone, in every pass, with a fixed number of nodes."""

    budget: int = 15  # nodes, without the root
    top_k: int = 8  # children of a node; 1 gives a chain
    chain_seed: bool = False  # the likeliest path goes in first
    temperature: float = 1.0  # of the drafter's logits


@dataclass(frozen=True)
class Device:
    """A GPU, with limits on what it takes. By default that is as much as fits."""

    name: str = "auto"
    layers: int | None = None
    ram_expert_layers: int | None = None  # the first layers whose experts stay in RAM
    memory: int | None = None  # bytes


def _cache_type(name: str) -> _native.CacheType:
    types = {each.name: each for each in (_native.CacheType.f16, _native.CacheType.q8_0, _native.CacheType.q4_0)}
    if name not in types:
        raise ValueError(f"a cache's type is one of {', '.join(types)}, not {name!r}")
    return types[name]


_searches: weakref.WeakSet[_native.DrafterSearch] = weakref.WeakSet()
_first_downloads: list[_native.DrafterSearch] = []  # which go on when their engines are dropped


@atexit.register
def _wind_up_searches() -> None:
    for search in list(_searches):
        log_notices(search)
        search.wind_up()


class Engine:
    """Loads a model's weights and runs it. Requests from several threads share each pass.

    `draft` is a small model or a block drafter; without it, the model gets the best that exists, fetched in the
    background. `drafters` names those to use: by default all, and none for plain decoding. The last four options pin
    what the engine otherwise measures. None of these changes a reply, but for the cache types, and `device`: "auto" or
    a GPU's name trades the same bits for its speed.
    """

    def __init__(
        self,
        model: Model | ModelName,
        *,
        draft: Model | BlockModel | ModelName | None = None,
        drafters: Sequence[str] | None = None,
        threads: int = 0,
        context: int = 0,
        key_cache: str = "f16",
        value_cache: str = "f16",
        checks_memory: bool = True,
        device: Device | str = "cpu",
        tree_size: int | None = None,
        draft_passes: int | None = None,
        plain_tree: PlainTree | None = None,
        expert_cache_bytes: int | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model(model)
        options = _native.EngineOptions()
        options.threads = threads
        options.context = context
        options.key_cache = _cache_type(key_cache)
        options.value_cache = _cache_type(value_cache)
        options.checks_memory = checks_memory
        options.device = _native.DeviceOptions(*astuple(Device(device) if isinstance(device, str) else device))
        options.drafters = None if drafters is None else _strings(drafters)
        options.tree_size = tree_size
        options.draft_passes = draft_passes
        options.expert_cache_bytes = expert_cache_bytes
        if tree := plain_tree:
            options.plain_tree = _native.PlainTree(tree.budget, tree.top_k, tree.chain_seed, tree.temperature)
        if draft is not None and not isinstance(draft, Model | BlockModel):
            file = resolve_model(draft)
            draft = BlockModel(file) if _native.BlockModel.is_in(file) else Model(file)
        if isinstance(draft, BlockModel):
            options.block_model = draft._native
        elif draft is not None:
            options.draft_model = draft._native
        notice = options.add_default_drafter(self.model._native, hub_options())
        self._search = options.drafter_search
        log_notices(self._search)
        is_routine = options.draft_model is not None or options.block_model is not None
        if self._search:
            _searches.add(self._search)
            if self._search.is_fetching():
                _first_downloads.append(self._search)
                is_routine = False
        if notice:
            logging.getLogger("hunch").log(logging.INFO if is_routine else logging.WARNING, notice)
        self._native = _native.Engine(self.model._native, options)

    @property
    def context(self) -> int:
        """The most tokens of a prompt and its reply, or of a text to embed."""
        return self._native.context()

    @property
    def unfinished(self) -> int:
        """How many requests are waiting or under way."""
        return self._native.unfinished()

    def generate(self, prompt: Prompt, **options: Unpack[RequestOptions]) -> Reply:
        with self.stream(prompt, **options) as stream:
            while stream.reply is None:
                next(stream, None)
            return stream.reply

    def stream(self, prompt: Prompt, **options: Unpack[RequestOptions]) -> Stream:
        """Submits the request at once. It advances while any thread waits for any reply of this engine."""
        prepared = self._prepare(prompt, options)
        request = prepared.request
        request.sampling = self.model._native.sampling_defaults()
        stored = self.model._native.modelfile()
        request.seed, request.max_tokens, request.stop = stored.seed, stored.max_tokens, stored.stop
        if "stop" in options:
            options["stop"] = [well_formed(text) for text in _strings(options["stop"])]
        if "prediction" in options:
            options["prediction"] = well_formed(options["prediction"])
        if "logit_bias" in options:
            options["logit_bias"] = dict(options["logit_bias"])
        for name, value in options.items():
            if name not in RequestOptions.__annotations__:
                raise TypeError(f"unknown option {name!r}")
            if name in ChatOptions.__optional_keys__:
                continue
            try:
                setattr(request if hasattr(request, name) else request.sampling, name, value)
            except TypeError:
                raise TypeError(f"{name} cannot be {value!r}") from None
        if "penalty_window" in options:
            request.sampling.frequency_window = options["penalty_window"]
        markers = _native.shown_markers(self.model._native, request)
        return Stream(self._native.submit(request, prepared), self._search, markers)

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        dimensions: int | None = None,
        normalize: bool | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        truncate: Truncate = False,
    ) -> NDArray[np.float32]:
        """A row for each text, or one vector for one string. A text that is too long is an error, unless `truncate`."""
        model, most = self.model._native, self.model.dimensions
        model.expect(_native.Purpose.embedding)
        if dimensions is not None and not 1 <= dimensions <= most:
            raise Error("invalid_argument", f"`dimensions` must be from 1 to {most}, not {dimensions}")
        options = passage_options(self.context, truncate, prompt_name, prompt)
        passages = tokenize_all(_strings(texts), lambda text: _native.passage_of(model, text, options))
        vectors = vectors_of(self._native, passages, dimensions or most, normalize)
        return vectors.reshape(-1) if isinstance(texts, str) else vectors

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        top_n: int | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        truncate: Truncate = False,
    ) -> list[Ranked]:
        """The documents' places and scores, best first. Those with equal scores keep their order."""
        model, query = self.model._native, well_formed(query)
        model.expect(_native.Purpose.reranking)
        if top_n is not None and top_n < 0:
            raise Error("invalid_argument", f"`top_n` must be 0 or more, not {top_n}")
        options = passage_options(self.context, truncate, prompt_name, prompt)
        passages = tokenize_all(_strings(documents), lambda text: _native.passage_of_pair(model, query, text, options))
        logits = vectors_of(self._native, passages, 1, None)[:, 0].tolist()
        ranking = [Ranked(index, _native.relevance_of(logit), logit) for index, logit in enumerate(logits)]
        return sorted(ranking, key=lambda each: -each.logit)[:top_n]

    def _expect_room_for_images(self, chat: _native.Chat) -> None:
        """Rendering reads only the images' headers, so none is decoded in vain."""
        if not self.model.sees_images or '"image' not in chat.messages_json:
            return
        text = _native.render_chat(self.model._native, chat)
        if (tokens := len(self.model.tokenize(text))) > self.context:
            cause = f"the prompt has {tokens} tokens with its images, which leaves no room for a reply in a context of"
            raise Error("context_overflow", f"{cause} {self.context}")

    def _prepare(self, prompt: Prompt, options: ChatOptions) -> _native.PreparedChat:
        model = self.model._native
        model.expect(_native.Purpose.generation)
        if isinstance(prompt, str):
            prompt = [{"role": "user", "content": prompt}]
        if len(prompt) > 0 and isinstance(prompt[0], Mapping):
            chat = chat_of(cast(Objects, prompt), options)
            self._expect_room_for_images(chat)
            return _native.prepare_chat(model, chat)
        for name, value in options.items():
            if value is not None and name in ChatOptions.__optional_keys__ - FormatOptions.__optional_keys__:
                raise Error("invalid_argument", f"`{name}` needs a chat, and the prompt is token ids")
        return _native.prepare_raw(model, token_list(cast(Tokens, prompt)), output_format(options))


def _strings(strings: Iterable[str]) -> list[str]:
    """One string is also a sequence of strings, but its letters are never meant."""
    return [strings] if isinstance(strings, str) else list(strings)
