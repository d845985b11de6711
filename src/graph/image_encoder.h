#pragma once

#include <memory>
#include <optional>

#include "graph/stage.h"
#include "hunch/request.h"

namespace hunch {

// How a tile's rows stand in a prompt: left to right, and then from the top down.
struct ImageLayout {
  int cell;                         // the side, in pixels, of the square that one row stands for
  bool is_joint = false;            // the rows of a tile also see its later ones, so they must share a pass
  bool has_grid_positions = false;  // a tile takes as many rotary positions as its longer side has cells

  int columns(const ImageTile& tile) const { return tile.width / cell; }
  int rows(const ImageTile& tile) const { return tile.height / cell; }
  int positions(const ImageTile& tile) const { return columns(tile) * rows(tile); }
};

// One tile on its way through an encoder, which outlives it.
class ImageEncoding {
 public:
  virtual ~ImageEncoding() = default;
  // Runs one layer, so that other work can go on between. The last call gives a row for each position of the tile.
  virtual std::optional<Rows> advance() = 0;
};

// An encoder that is ready for tiles. It shares its back end's threads, so use it as one of that back end's stages.
class ImageEncoder {
 public:
  virtual ~ImageEncoder() = default;
  // The tile has passed Vision::check.
  virtual std::unique_ptr<ImageEncoding> start(const ImageTile& tile) = 0;
};

}  // namespace hunch
