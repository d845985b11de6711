#include "image/tiles.h"

#include "image/decoder.h"
#include "image/resizer.h"
#include "image/scaling.h"

namespace hunch::image {
namespace {

Scaling scaling_for(const Header& header, const ImageSettings& settings) {
  return scaling_of(header.orientation.turned(header.size), settings);
}

// In tiles, and 0 by 0 for a picture that is not cut.
Size cuts_of(const Scaling& scaling) {
  if (scaling.grid == scaling.tile) return {};
  return {scaling.grid.width / scaling.tile.width, scaling.grid.height / scaling.tile.height};
}

ImageTile cut_out(const ImageTile& picture, int column, int row, Size size) {
  ImageTile tile{size.width, size.height, {}};
  tile.rgb.reserve(kColours * size.pixels());
  for (int64_t y = row * size.height; y < (row + 1) * size.height; ++y) {
    const auto start = picture.rgb.begin() + kColours * (y * picture.width + column * size.width);
    tile.rgb.insert(tile.rgb.end(), start, start + kColours * size.width);
  }
  return tile;
}

}  // namespace

TilePlan plan_of(std::string_view bytes, const ImageSettings& settings) {
  const Header header = open_image(bytes)->header();
  const Scaling scaling = scaling_for(header, settings);
  const Size cuts = cuts_of(scaling);
  const int64_t tiles = cuts.pixels() + 1;
  return {.tiles = static_cast<int>(tiles),
          .columns = cuts.width,
          .rows = cuts.height,
          .tile_width = scaling.tile.width,
          .tile_height = scaling.tile.height,
          .positions = static_cast<int>(tiles * scaling.tile.pixels() / settings.cell / settings.cell),
          .pixels = header.size.pixels()};
}

Tiling tiles_of(std::string_view bytes, const ImageSettings& settings) {
  std::unique_ptr<Decoder> decoder = open_image(bytes);
  const Scaling scaling = scaling_for(decoder->header(), settings);
  Resizer resizer(decoder->header().size, decoder->header().orientation, scaling.first, scaling.filter);
  decoder->decode(resizer);
  decoder.reset();

  ImageTile picture = resized(resizer.finish(), scaling.grid, scaling.filter);
  const Size cuts = cuts_of(scaling);
  Tiling tiling{.columns = cuts.width, .rows = cuts.height};
  for (int row = 0; row < tiling.rows; ++row) {
    for (int column = 0; column < tiling.columns; ++column)
      tiling.tiles.push_back(std::make_shared<const ImageTile>(cut_out(picture, column, row, scaling.tile)));
  }
  tiling.tiles.push_back(std::make_shared<const ImageTile>(resized(std::move(picture), scaling.tile, scaling.filter)));
  return tiling;
}

}  // namespace hunch::image
