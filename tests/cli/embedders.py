"""Tiny seeded embedding models and rerankers. Each function writes a folder, and returns its path.

Vectors have 32 dimensions and are normalized, a text may have 64 tokens, and the embedders have the prompts "query" and
"document". The encoders know a few English words, and spell out the rest.
"""

from dataclasses import replace
from pathlib import Path

from embedder_cases import CASES, pooled


def tiny_embedder(folder):
    return CASES["bert-mean"].write(Path(folder))


def tiny_reranker(folder):
    return CASES["bert-reranker"].write(Path(folder))


def tiny_decoder_embedder(folder):
    """Its tokens are bytes."""
    case = CASES["qwen3-embedding"]
    return replace(case, files=case.files | pooled("lasttoken")).write(Path(folder))
