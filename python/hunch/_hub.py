"""Model names, with the environment variables that the command line reads."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from hunch import _native

ModelName = str | os.PathLike[str]
OnProgress = Callable[[str, int, int], None]


def hub_options() -> _native.HubOptions:
    return _native.HubOptions(dict(os.environb))


def cache_folder() -> Path:
    """hunch's own cache, which holds converted models and training features."""
    return hub_options().cache


def resolve_model(name: ModelName, on_progress: OnProgress | None = None) -> Path:
    """The GGUF file for a file, a safetensors folder, "owner/repo", "owner/repo:Q4_K_M" or a name from `hunch list`.

    Downloads and converts what is not cached. `on_progress` receives a task's name, and its bytes done and in all.
    """
    return resolve(name, on_progress, wants_encoder=True)


def resolve(name: ModelName, on_progress: OnProgress | None, *, wants_encoder: bool) -> Path:
    def report(task: str, done: int, total: int) -> None:
        if on_progress:
            on_progress(task, done, total)

    options = hub_options()
    options.wants_encoder = wants_encoder
    return _native.resolve_model(os.fsencode(name), options, report, logging.getLogger("hunch").warning)
