// Shows src/image to the tests in Python:
//   image_probe FAMILY CELL SIDE LONGEST_EDGE MIN_CELLS MAX_CELLS SHORTAGES FILE...
// For each file it writes a line of JSON, and then the bytes of the tiles. If SHORTAGES is 1, it first lets each
// allocation fail in turn, as the server's meter may.
#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "hunch/error.h"
#include "image/tiles.h"

namespace {

int64_t allocations_left = INT64_MAX;
size_t allocated_bytes = 0;

int count_shortages(const std::string& bytes, const hunch::ImageSettings& settings) {
  for (int shortages = 0;; ++shortages) {
    allocations_left = shortages;
    try {
      hunch::image::tiles_of(bytes, settings);
      allocations_left = INT64_MAX;
      return shortages;
    } catch (const std::bad_alloc&) {
      assert(allocations_left < 0);
    }
  }
}

void show(const std::string& bytes, const hunch::ImageSettings& settings, bool has_shortages) {
  const char* step = "plan";
  try {
    const hunch::image::TilePlan plan = hunch::image::plan_of(bytes, settings);
    step = "tiles";
    const int shortages = has_shortages ? count_shortages(bytes, settings) : 0;
    allocated_bytes = 0;
    const hunch::image::Tiling tiling = hunch::image::tiles_of(bytes, settings);
    assert(std::ssize(tiling.tiles) == plan.tiles && tiling.columns == plan.columns && tiling.rows == plan.rows);
    fmt::print(R"({{"shape":[{},{},{},3],"grid":[{},{}],"positions":{},"pixels":{},"allocated":{},"shortages":{}}})"
               "\n",
               plan.tiles, plan.tile_height, plan.tile_width, plan.columns, plan.rows, plan.positions, plan.pixels,
               allocated_bytes, shortages);
    for (const auto& tile : tiling.tiles) {
      assert(tile->width == plan.tile_width && tile->height == plan.tile_height);
      std::fwrite(tile->rgb.data(), 1, tile->rgb.size(), stdout);
    }
  } catch (const hunch::Error& error) {
    assert(error.kind() == hunch::ErrorKind::bad_file);
    fmt::print("{{\"step\":\"{}\",\"error\":\"{}\"}}\n", step, error.what());
  }
}

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  void* const block = --allocations_left < 0 ? nullptr : std::malloc(std::max<size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  allocated_bytes += bytes;
  return block;
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t) noexcept { std::free(block); }

int main(int argc, char** argv) try {
  constexpr int kFirstFile = 8;
  if (argc < kFirstFile) throw std::invalid_argument("image_probe.cc has the usage");
  const auto number = [&](int index) { return std::stoi(argv[index]); };
  const hunch::ImageSettings settings{
      static_cast<hunch::ImageSettings::Family>(number(1)), number(2), number(3), number(4), number(5), number(6)};
  for (int index = kFirstFile; index < argc; ++index) {
    std::ostringstream bytes;
    bytes << std::ifstream(argv[index], std::ios::binary).rdbuf();
    show(bytes.str(), settings, number(7) == 1);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
