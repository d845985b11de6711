from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

version: str
max_passages: int

def prefer_ggml_in(prefix: bytes, /) -> None: ...

class HubOptions:
    wants_encoder: bool
    endpoint: str
    token: str
    hub_cache: Path
    cache: Path
    ca_bundle: Path
    offline: bool
    def __init__(self, variables: dict[bytes, bytes], /) -> None: ...

def resolve_model(
    name: bytes, options: HubOptions, on_progress: Callable[[str, int, int], None], on_notice: Callable[[str], None], /
) -> Path: ...

class Sampling:
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    frequency_penalty: float
    presence_penalty: float
    penalty_window: int
    frequency_window: int | None
    logit_bias: dict[int, float]

class Request:
    prompt: list[int]
    sampling: Sampling
    seed: int | None
    max_tokens: int | None
    stop: list[str]
    log_probs: bool
    top_logprobs: int
    prompt_log_probs: bool
    speculate: bool
    prediction: str
    stop_loops: bool

class ModelInfo:
    @property
    def name(self) -> str: ...
    @property
    def architecture(self) -> str: ...
    @property
    def layers(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def vocabulary(self) -> int: ...
    @property
    def trained_context(self) -> int: ...

class Modelfile:
    seed: int | None
    max_tokens: int | None
    stop: list[str]
    def __init__(self, name: bytes, options: HubOptions, /) -> None: ...
    def set_projector(self, file: bytes, /) -> None: ...

class Purpose:
    generation: ClassVar["Purpose"]  # noqa: PYI020, UP037
    embedding: ClassVar["Purpose"]  # noqa: PYI020, UP037
    reranking: ClassVar["Purpose"]  # noqa: PYI020, UP037
    name: str
    value: int

class Model:
    def __init__(self, file: Path, options: HubOptions, modelfile: Modelfile, /) -> None: ...
    def sees_images(self) -> bool: ...
    def purpose(self) -> Purpose: ...
    def expect(self, wanted: Purpose, /) -> None: ...
    def has_changed(self) -> bool: ...
    def check_weights(self) -> None: ...
    def describe(self) -> ModelInfo: ...
    def modelfile(self) -> Modelfile: ...
    def sampling_defaults(self) -> Sampling: ...
    def warnings(self) -> list[str]: ...
    def tokenize(self, text: str, /) -> list[int]: ...
    def detokenize(self, tokens: Sequence[int], /) -> str: ...

class OutputKind:
    text: ClassVar["OutputKind"]  # noqa: PYI020, UP037
    json_object: ClassVar["OutputKind"]  # noqa: PYI020, UP037
    json_schema: ClassVar["OutputKind"]  # noqa: PYI020, UP037
    gbnf: ClassVar["OutputKind"]  # noqa: PYI020, UP037
    regex: ClassVar["OutputKind"]  # noqa: PYI020, UP037
    name: str
    value: int

class OutputFormat:
    def __init__(self, kind: OutputKind, source: str, /) -> None: ...

class ToolChoiceKind:
    automatic: ClassVar["ToolChoiceKind"]  # noqa: PYI020, UP037
    none: ClassVar["ToolChoiceKind"]  # noqa: PYI020, UP037
    required: ClassVar["ToolChoiceKind"]  # noqa: PYI020, UP037
    named: ClassVar["ToolChoiceKind"]  # noqa: PYI020, UP037
    name: str
    value: int

class ToolChoice:
    def __init__(self, kind: ToolChoiceKind, name: str, /) -> None: ...

class Chat:
    messages_json: str
    tools_json: str
    template_kwargs_json: str
    tool_choice: ToolChoice
    parallel_tool_calls: bool
    output: OutputFormat
    reasoning_budget: int
    def __init__(self) -> None: ...

class PreparedChat:
    @property
    def request(self) -> Request: ...

def render_chat(model: Model, chat: Chat, /) -> str: ...
def prepare_chat(model: Model, chat: Chat, /) -> PreparedChat: ...
def prepare_raw(model: Model, prompt: Sequence[int], output: OutputFormat, /) -> PreparedChat: ...
def shown_markers(model: Model, request: Request, /) -> list[str]: ...

class Truncation:
    none: ClassVar["Truncation"]  # noqa: PYI020, UP037
    end: ClassVar["Truncation"]  # noqa: PYI020, UP037
    start: ClassVar["Truncation"]  # noqa: PYI020, UP037
    name: str
    value: int

class PassageOptions:
    def __init__(
        self, max_tokens: int, truncation: Truncation, prompt_name: str | None, prompt: str | None, /
    ) -> None: ...

class Passage:
    @property
    def tokens(self) -> list[int]: ...

class EmbeddingInfo:
    @property
    def dimensions(self) -> int: ...
    @property
    def prompts(self) -> dict[str, str]: ...

def embedding_info(model: Model, /) -> EmbeddingInfo: ...
def passage_of(model: Model, text: str, options: PassageOptions, /) -> Passage: ...
def passage_of_pair(model: Model, query: str, document: str, options: PassageOptions, /) -> Passage: ...
def relevance_of(logit: float, /) -> float: ...
def prepare_passages(passages: Sequence[Passage], dimensions: int, normalizes: bool | None, /) -> Request: ...

class BlockModel:
    def __init__(self, file: Path, options: HubOptions, /) -> None: ...
    @staticmethod
    def is_in(file: Path, /) -> bool: ...

class PlainTree:
    def __init__(self, budget: int, top_k: int, chain_seed: bool, temperature: float, /) -> None: ...

class DeviceOptions:
    def __init__(self, name: str, layers: int | None, ram_expert_layers: int | None, memory: int | None) -> None: ...

class CacheType:
    f16: ClassVar["CacheType"]  # noqa: PYI020, UP037
    q8_0: ClassVar["CacheType"]  # noqa: PYI020, UP037
    q4_0: ClassVar["CacheType"]  # noqa: PYI020, UP037
    name: str
    value: int

class DrafterSearch:
    def is_fetching(self) -> bool: ...
    def take_notices(self) -> list[str]: ...
    def wind_up(self) -> None: ...

class EngineOptions:
    threads: int
    context: int
    key_cache: CacheType
    value_cache: CacheType
    checks_memory: bool
    device: DeviceOptions
    drafters: list[str] | None
    draft_model: Model | None
    block_model: BlockModel | None
    tree_size: int | None
    draft_passes: int | None
    plain_tree: PlainTree | None
    expert_cache_bytes: int | None
    drafter_search: DrafterSearch | None
    def add_default_drafter(self, model: Model, hub: HubOptions) -> str: ...
    def __init__(self) -> None: ...

class Job:
    def advance(
        self,
    ) -> tuple[
        str, list[tuple[Literal["content", "reasoning", "call", "arguments"], str, int]], dict[str, Any] | None
    ]: ...
    def advance_passages(self) -> NDArray[np.float32] | None: ...
    def cancel(self) -> None: ...

class Engine:
    def __init__(self, model: Model, options: EngineOptions, /) -> None: ...
    def context(self) -> int: ...
    def unfinished(self) -> int: ...
    # The job takes the chat's parser.
    def submit(self, request: Request, chat: PreparedChat | None, /) -> Job: ...

# The arrays below are flat.
class FeatureReader:
    def __init__(self, model: Model, taps: Sequence[int], options: EngineOptions, /) -> None: ...
    def read(
        self, tokens: Sequence[int], top_k: int, first_scored: int, /
    ) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.float32]]: ...

def draft_block(
    target: Model, draft: BlockModel, context: Sequence[int], path: Sequence[int], options: EngineOptions, /
) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...
