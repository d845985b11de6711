#pragma once

#include <cstdint>

// What decoding and resizing share.
namespace hunch::image {

inline constexpr int kColours = 3;

struct Size {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

// What turns a stored picture upright: first the mirrorings, and then the exchange of rows and columns.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool transposes = false;

  // From a stored size to the upright one, or back.
  Size turned(Size size) const { return transposes ? Size{size.height, size.width} : size; }
};

// Takes a picture's rows from the top, as RGB. Passing rows on spares holding a large photograph in memory.
class RowSink {
 public:
  RowSink() = default;
  RowSink(const RowSink&) = delete;
  RowSink& operator=(const RowSink&) = delete;
  virtual ~RowSink() = default;

  virtual void take(const uint8_t* row) = 0;
};

}  // namespace hunch::image
