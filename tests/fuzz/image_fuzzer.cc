// Any bytes give either a hunch::Error, or the tiles that their header promised, in sizes that the encoder takes.
#include <cassert>

#include "hunch/error.h"
#include "image/tiles.h"

namespace hunch::test {
namespace {

using Family = ImageSettings::Family;

constexpr ImageSettings kSettings[] = {
    {.family = Family::smolvlm, .cell = 4, .side = 8, .longest_edge = 21, .max_cells = 4},
    {.family = Family::gemma3, .cell = 4, .side = 20, .max_cells = 25},
    {.family = Family::gemma4, .cell = 3, .max_cells = 30},
    {.family = Family::qwen35, .cell = 4, .min_cells = 7, .max_cells = 9},
};

void tile(std::string_view bytes) {
  constexpr int64_t kQuickPixels = 1 << 18;
  const ImageSettings& settings = kSettings[bytes.size() % std::size(kSettings)];
  try {
    const image::TilePlan plan = image::plan_of(bytes, settings);
    assert(plan.tile_width % settings.cell == 0 && plan.tile_height % settings.cell == 0);
    assert(plan.positions >= plan.tiles && plan.positions <= plan.tiles * settings.max_cells);
    if (plan.pixels > kQuickPixels) return;
    const image::Tiling tiling = image::tiles_of(bytes, settings);
    assert(std::ssize(tiling.tiles) == plan.tiles);
    for (const auto& each : tiling.tiles) {
      assert(each->width == plan.tile_width && each->height == plan.tile_height);
      assert(std::ssize(each->rgb) == 3 * each->width * each->height);
    }
  } catch (const Error& error) {
    assert(error.kind() == ErrorKind::bad_file);
  }
}

}  // namespace
}  // namespace hunch::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hunch::test::tile({reinterpret_cast<const char*>(data), size});
  return 0;
}
