"""Prints src/gguf/types/grid_points.inc. The grids are part of the GGUF formats, and are read from the gguf package."""

import textwrap

import numpy as np

from gguf import quants

GRIDS = {
    "Iq1": quants.IQ1_S,
    "Iq2Xxs": quants.IQ2_XXS,
    "Iq2Xs": quants.IQ2_XS,
    "Iq2S": quants.IQ2_S,
    "Iq3Xxs": quants.IQ3_XXS,
    "Iq3S": quants.IQ3_S,
}

print(
    "// The points of the IQ formats' grids, which the ggml authors defined. Made by scripts/generate_grid_points.py."
)
print("// Each coordinate is its rank among the grid's values, in 2 or 3 bits, with the first in the lowest.")
for name, quant in GRIDS.items():
    quant.init_grid()  # type: ignore[no-untyped-call]
    assert quant.grid is not None
    ranks = np.searchsorted(quant.grid_map, quant.grid[0, 0])
    bits = (len(quant.grid_map) - 1).bit_length()
    points = (ranks << bits * np.arange(ranks.shape[1])).sum(axis=1)
    print(f"\nconstexpr uint16_t k{name}Points[{len(points)}] = {{")
    print(textwrap.fill(", ".join(map(str, points)) + "};", 120, initial_indent="    ", subsequent_indent="    "))
