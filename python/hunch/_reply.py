from dataclasses import dataclass
from typing import Literal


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


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: list[int]  # the end token included, and the one that completed a stop string
    seed: int
    finish_reason: Literal["stop", "length", "cancelled", "loop"]
    log_probs: list[float]  # of each token, if asked for
    top_logprobs: list[list[tuple[int, float]]]  # for each token, best first, if asked for
    timings: Timings
