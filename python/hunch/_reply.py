import json
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Timings:
    """Named as llama.cpp's server names them, where it has them."""

    cache_n: int  # prompt tokens that were in the cache
    prompt_n: int  # prompt tokens that were computed
    prompt_ms: float
    predicted_n: int
    predicted_ms: float
    draft_n: int
    draft_n_accepted: int
    passes: int  # that gave tokens; equals predicted_n without speculation
    speculation_off: str  # why nothing was drafted, if nothing was
    drafters: dict[str, tuple[int, int]]  # tokens drafted and accepted, by drafter
    missing_drafter: str  # why the default draft model is not there, if it is not
    encoded_n: int = 0  # tiles of pictures that went through the encoder


@dataclass(frozen=True)
class Delta:
    """A part of a reply, as it streams. A call begins with its function's name, and its arguments follow in pieces."""

    kind: Literal["content", "reasoning", "call", "arguments"]
    text: str
    call: int = 0  # the index of the call


@dataclass(frozen=True)
class ToolCall:
    id: str = field(compare=False)  # drawn at random, for the result's `tool_call_id`
    name: str
    arguments_json: str

    @property
    def arguments(self) -> dict[str, Any]:
        """Raises ValueError for a call that was cut off, which must not be run."""
        return dict(json.loads(self.arguments_json))


@dataclass(frozen=True)
class Reply:
    text: str  # all that the model wrote, with its reasoning and its calls
    tokens: list[int]  # the end token included, and the one that completed a stop string
    seed: int
    finish_reason: Literal["stop", "length", "cancelled", "loop", "tool_calls"]
    log_probs: list[float]  # of each token, if asked for
    top_logprobs: list[list[tuple[int, float]]]  # for each token, best first, if asked for
    timings: Timings
    content: str = ""  # the answer alone
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    # As `log_probs` and `top_logprobs`, for the prompt's tokens from the second on.
    prompt_log_probs: list[float] = field(default_factory=list)
    prompt_top_logprobs: list[list[tuple[int, float]]] = field(default_factory=list)

    @property
    def message(self) -> dict[str, Any]:
        """The reply as the chat API gives it, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["content"] = self.content or None
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_json}}
                for call in self.tool_calls
            ]
        return message
