"""Model names, with the environment variables that the command line reads."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from hunch import _native

ModelName = str | os.PathLike[str]
OnProgress = Callable[[str, int, int], None]


def _location(variable: str) -> Path | None:
    value = os.environ.get(variable)
    if not value:
        return None
    return Path.home() / value[2:] if value.startswith("~/") else Path(value)


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def _caches() -> Path:
    return _location("XDG_CACHE_HOME") or Path.home() / ".cache"


def _stored_token(file: Path) -> str:
    try:
        return next(iter(file.read_text(errors="replace").split()), "")
    except OSError:
        return ""


def cache_folder() -> Path:
    """hunch's own cache, which holds converted models and training features."""
    return _location("HUNCH_CACHE") or _caches() / "hunch"


def hub_options() -> _native.HubOptions:
    home = _location("HF_HOME") or _caches() / "huggingface"
    options = _native.HubOptions()
    options.endpoint = os.environ.get("HF_ENDPOINT") or options.endpoint
    options.token = os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN", "")
    if not options.token and not _is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        options.token = _stored_token(_location("HF_TOKEN_PATH") or home / "token")
    options.hub_cache = _location("HF_HUB_CACHE") or _location("HUGGINGFACE_HUB_CACHE") or home / "hub"
    options.cache = cache_folder()
    if bundle := _location("CURL_CA_BUNDLE") or _location("SSL_CERT_FILE"):
        options.ca_bundle = bundle
    options.offline = _is_on("HF_HUB_OFFLINE" if os.environ.get("HF_HUB_OFFLINE") else "TRANSFORMERS_OFFLINE")
    return options


def resolve_model(name: ModelName, on_progress: OnProgress | None = None) -> Path:
    """The GGUF file for a file, a safetensors folder, "owner/repo" or "owner/repo:Q4_K_M".

    Downloads and converts what is not cached. `on_progress` receives a task's name, and its bytes done and in all.
    """

    def report(task: str, done: int, total: int) -> None:
        if on_progress:
            on_progress(task, done, total)

    return _native.resolve_model(os.fsencode(name), hub_options(), report, logging.getLogger("hunch").warning)
