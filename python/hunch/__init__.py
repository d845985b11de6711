"""Exact speculative LLM inference. docs/python.md is the guide."""

from hunch._chat import ChatOptions
from hunch._engine import Device, Engine, PlainTree, RequestOptions
from hunch._error import Error, ErrorKind
from hunch._features import BlockRows, FeatureReader, Features, draft_block
from hunch._hub import cache_folder, resolve_model
from hunch._model import BlockModel, Message, Model
from hunch._native import version as __version__
from hunch._passages import Ranked
from hunch._reply import Delta, Reply, Timings, ToolCall
from hunch._stream import Stream

__all__ = [
    "BlockModel",
    "BlockRows",
    "ChatOptions",
    "Delta",
    "Device",
    "Engine",
    "Error",
    "ErrorKind",
    "FeatureReader",
    "Features",
    "Message",
    "Model",
    "PlainTree",
    "Ranked",
    "Reply",
    "RequestOptions",
    "Stream",
    "Timings",
    "ToolCall",
    "__version__",
    "cache_folder",
    "draft_block",
    "resolve_model",
]
