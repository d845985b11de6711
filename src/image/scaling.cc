// A size may hang on the last bit of a quotient, so the floating-point steps are in the order that transformers has.

#include "image/scaling.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace hunch::image {
namespace {

// With the proportions of `size`, and its longer side at `longer`. The shorter side is rounded up to a multiple.
Size with_longer_side(Size size, int longer, int multiple) {
  const double ratio = static_cast<double>(size.width) / size.height;
  const auto shorter = [&](double side) { return std::max(round_up(static_cast<int>(side), multiple), 1); };
  return size.width >= size.height ? Size{longer, shorter(longer / ratio)} : Size{shorter(longer * ratio), longer};
}

Scaling smolvlm_scaling(Size size, const ImageSettings& settings) {
  const int side = settings.side;
  const Size first = with_longer_side(size, settings.longest_edge, 2);
  const Size grid = with_longer_side(first, round_up(std::max(first.width, first.height), side), side);
  return {Filter::lanczos, first, {std::max(grid.width, side), std::max(grid.height, side)}, {side, side}};
}

// As many cells as the budget has room for.
Size gemma4_cells(Size size, const ImageSettings& settings) {
  const int cell = settings.cell, most = settings.max_cells;
  const double factor = std::sqrt(static_cast<double>(most) * cell * cell / static_cast<double>(size.pixels()));
  const Size cells{static_cast<int>(factor * size.width / cell), static_cast<int>(factor * size.height / cell)};
  if (cells.height == 0) return {std::clamp(size.width / size.height, 1, most), 1};
  if (cells.width == 0) return {1, std::clamp(size.height / size.width, 1, most)};
  return cells;
}

// The nearest number of cells within the bounds.
Size qwen_cells(Size size, const ImageSettings& settings) {
  const double cell = settings.cell, pixels = static_cast<double>(size.pixels());
  const auto by_side = [&](const auto& count) {
    return Size{static_cast<int>(count(size.width)), static_cast<int>(count(size.height))};
  };
  Size cells = by_side([&](int side) { return std::nearbyint(side / cell); });  // Halves go to even, as in Python.
  if (cells.pixels() < settings.min_cells) {
    const double growth = std::sqrt(settings.min_cells * cell * cell / pixels);
    cells = by_side([&](int side) { return std::ceil(side * growth / cell); });
  }
  if (cells.pixels() > settings.max_cells) {
    // Qwen's processor lets a thin strip pass the bound, which is here the most that the encoder takes.
    const double shrinkage = std::sqrt(pixels / (settings.max_cells * cell * cell));
    cells = by_side([&](int side) { return std::clamp<double>(side / shrinkage / cell, 1, settings.max_cells); });
  }
  return cells;
}

}  // namespace

Scaling scaling_of(Size upright, const ImageSettings& settings) {
  using Family = ImageSettings::Family;
  if (settings.family == Family::smolvlm) return smolvlm_scaling(upright, settings);
  if (settings.family == Family::gemma3) {
    const Size square{settings.side, settings.side};
    return {Filter::bilinear, square, square, square};
  }
  const Size cells =
      settings.family == Family::gemma4 ? gemma4_cells(upright, settings) : qwen_cells(upright, settings);
  const Size tile{cells.width * settings.cell, cells.height * settings.cell};
  return {Filter::bicubic, tile, tile, tile};
}

}  // namespace hunch::image
