#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/image_settings.h"
#include "hunch/request.h"

// From the bytes of a PNG, JPEG, WebP or GIF file to what a model's encoder takes. Any thread may call these. They
// throw an Error of the kind `bad_file` for another format, a damaged file, or one past the limits of docs/limits.md.
namespace hunch::image {

// What tiles_of will give.
struct TilePlan {
  int tiles;
  int columns;  // as in Tiling
  int rows;
  int tile_width;
  int tile_height;
  int positions;   // of the prompt, for all tiles together and without the markers around them
  int64_t pixels;  // of the file, which the time to decode it follows
};

// Reads the header alone, so tiles_of may still find the file damaged.
TilePlan plan_of(std::string_view bytes, const ImageSettings& settings);

struct Tiling {
  // If the picture is cut, the grid's tiles row by row. Then, always, the whole picture.
  std::vector<std::shared_ptr<const ImageTile>> tiles;
  int columns = 0;  // of the grid; 0 if the picture is not cut
  int rows = 0;
};

// The picture is turned upright, laid over white, and resized as the family's processor in transformers does it.
Tiling tiles_of(std::string_view bytes, const ImageSettings& settings);

}  // namespace hunch::image
