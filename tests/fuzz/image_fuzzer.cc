// Any bytes give either a hunch::Error, or the tiles that their header promised, in sizes that the encoder takes.
#include <zlib.h>

#include <cassert>
#include <span>
#include <vector>

#include "hunch/error.h"
#include "image/decoder.h"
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

// Otherwise libpng would refuse nearly every change to a chunk.
void correct_png_checksums(std::span<uint8_t> file) {
  constexpr size_t kSignature = 8, kFrame = 12;
  for (size_t at = kSignature; at + kFrame <= file.size();) {
    size_t length = 0;
    for (const uint8_t byte : file.subspan(at, 4)) length = length << 8 | byte;
    if (length > file.size() - at - kFrame) return;
    const uLong checksum = crc32_z(0, &file[at + 4], 4 + length);
    at += kFrame + length;
    for (size_t byte = 0; byte < 4; ++byte) file[at - 1 - byte] = static_cast<uint8_t>(checksum >> 8 * byte);
  }
}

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
  std::vector<uint8_t> file(data, data + size);
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), size);
  if (bytes.starts_with("\x89PNG")) hunch::test::correct_png_checksums(file);
  hunch::image::orientation_in(bytes);  // Within a file, a read past the EXIF data would go unseen.
  hunch::test::tile(bytes);
  return 0;
}
