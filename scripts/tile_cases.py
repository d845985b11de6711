"""The pictures and settings whose tiles tile_references.py records, and tests/cli/test_image_tiles.py checks."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

REFERENCES = Path(__file__).parent.parent / "tests/data/tiles.json"

# Fields of ImageSettings. Each family has its real sizes, and small ones for a sweep.
SETTINGS: dict[str, dict[str, int]] = {
    "smolvlm": {"cell": 64, "side": 512, "longest_edge": 2048},
    "smolvlm small": {"cell": 8, "side": 16, "longest_edge": 64},
    "smolvlm uneven": {"cell": 8, "side": 24, "longest_edge": 55},
    "smolvlm uncut": {"cell": 8, "side": 32, "longest_edge": 32},
    "gemma3": {"cell": 56, "side": 896},
    "gemma3 small": {"cell": 8, "side": 40},
    "gemma4": {"cell": 48, "max_cells": 280},
    "gemma4 small": {"cell": 6, "max_cells": 70},
    "qwen35": {"cell": 32, "min_cells": 64, "max_cells": 1024},
    "qwen35 small": {"cell": 8, "min_cells": 4, "max_cells": 120},
}


def sizes_for(name: str) -> list[tuple[int, int]]:
    """Widths and heights."""
    if " " not in name:
        return [(640, 480), (750, 1634)]
    edges = [(1, 1), (2, 1), (1, 100), (100, 1), (3, 330), (330, 3), (64, 64), (40, 40), (20, 28), (36, 44), (49, 7)]
    return edges + [(int(w), int(h)) for w, h in np.random.RandomState(1).randint(1, 200, (14, 2))]


def picture(width: int, height: int) -> NDArray[np.uint8]:
    """Noise, with black and white bars whose edges make the filters overshoot."""
    pixels = np.random.RandomState(width * 7 + height).randint(0, 256, (height, width, 3)).astype(np.uint8)
    pixels[height // 2 :, : width // 3] = 255
    pixels[height // 2 :: 9, : width // 3] = 0
    pixels[height // 2 :, : width // 3 : 7] = 0
    return pixels


def summary(tiles: NDArray[np.uint8], columns: int, rows: int) -> str:
    """Of tiles by rows by columns by colours."""
    count, height, width, _ = tiles.shape
    return f"{count} of {width}x{height}, cut {columns}x{rows}, {hashlib.sha256(tiles.tobytes()).hexdigest()[:12]}"
