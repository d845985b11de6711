"""Records the tiles that each family's Pillow processor in transformers makes, in tests/data/tiles.json.

    python scripts/tile_references.py

Needs transformers, torchvision and Pillow 13. It also reports how far the torchvision processors are from those tiles.
"""

import json
from typing import Any

import numpy as np
import transformers
from numpy.typing import NDArray
from PIL import Image
from tile_cases import REFERENCES, SETTINGS, picture, sizes_for, summary


def processed(name: str, image: Image.Image, backend: str) -> tuple[NDArray[Any], int, int]:
    """The tiles, with colours last, and the columns and rows of their grid."""
    family, settings = name.split()[0], SETTINGS[name]
    cell, side = settings["cell"], settings.get("side")

    def run(processor: str, **options: Any) -> Any:
        made = getattr(transformers, f"{processor}ImageProcessor{backend}")(**options)
        return made([image], do_rescale=False, do_normalize=False, return_tensors="pt")

    if family == "smolvlm":
        sizes = {"size": {"longest_edge": settings["longest_edge"]}, "max_image_size": {"longest_edge": side}}
        out = run("Idefics3", return_row_col_info=True, **sizes)
        return out["pixel_values"][0].numpy().transpose(0, 2, 3, 1), int(out["cols"][0][0]), int(out["rows"][0][0])
    if family == "gemma3":
        return run("Gemma3", size={"height": side, "width": side})["pixel_values"].numpy().transpose(0, 2, 3, 1), 0, 0
    if family == "gemma4":
        patch = cell // 3
        out = run("Gemma4", patch_size=patch, max_soft_tokens=settings["max_cells"])
        columns, rows = out["image_position_ids"][0].numpy().max(axis=0) + 1
        patches = out["pixel_values"][0, : columns * rows].numpy().reshape(rows, columns, patch, patch, 3)
        return patches.transpose(0, 2, 1, 3, 4).reshape(1, rows * patch, columns * patch, 3), 0, 0
    patch = cell // 2
    bounds = {"shortest_edge": settings["min_cells"] * cell**2, "longest_edge": settings["max_cells"] * cell**2}
    out = run("Qwen2VL", patch_size=patch, temporal_patch_size=1, size=bounds)
    _, rows, columns = out["image_grid_thw"][0].tolist()
    patches = out["pixel_values"].numpy().reshape(rows // 2, columns // 2, 2, 2, 3, patch, patch)
    return patches.transpose(0, 2, 5, 1, 3, 6, 4).reshape(1, rows * patch, columns * patch, 3), 0, 0


def main() -> None:
    references: dict[str, list[str]] = {}
    for name in SETTINGS:
        references[name] = []
        gaps = []
        for size in sizes_for(name):
            image = Image.fromarray(picture(*size))
            tiles, columns, rows = processed(name, image, "Pil")
            references[name].append(summary(tiles.astype(np.uint8), columns, rows))
            gaps.append(np.abs(processed(name, image, "")[0].astype(np.int16) - tiles))
        largest, mean = [int(gap.max()) for gap in gaps], max(gap.mean() for gap in gaps)
        print(f"{name}: torchvision's largest differences are {largest}, and its worst mean is {mean:.3f}")
    REFERENCES.write_text(json.dumps(references, indent=1) + "\n")


if __name__ == "__main__":
    main()
