#pragma once

#include <memory>
#include <vector>

#include "hunch/request.h"
#include "image/filter.h"
#include "image/picture.h"

namespace hunch::image {

// Takes a picture's rows as stored, and holds only a few of them. The result has the bytes that Pillow gives by turning
// the whole picture upright and then resizing it: one axis after the other, with a rounding to bytes after each.
class Resizer final : public RowSink {
 public:
  Resizer(Size stored, Orientation orientation, Size wanted, Filter filter);

  void take(const uint8_t* row) override { steps_.back()->take(row); }
  // Call it once, after the last row.
  ImageTile finish() { return std::move(result_); }

 private:
  ImageTile result_;
  std::vector<std::unique_ptr<RowSink>> steps_;  // Each feeds the one before it, and the first writes the result.
};

ImageTile resized(ImageTile picture, Size wanted, Filter filter);

}  // namespace hunch::image
