#include "image/resizer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"

namespace hunch::image {
namespace {

// Pixels of a line that are summed side by side, in vector lanes.
constexpr int kStripPixels = 16;
constexpr int kStripBytes = kStripPixels * kColours;

// Some of the source's lines, each padded to whole strips. A new line takes the place of the oldest.
class Lines {
 public:
  Lines(int count, int held, int pixels) : bytes_(kColours * round_up(pixels, kStripPixels)), data_(bytes_ * held) {
    starts_.reserve(count);
    for (int line = 0; line < count; ++line) starts_.push_back(&data_[bytes_ * (line % held)]);
  }

  size_t bytes() const { return bytes_; }
  uint8_t* operator[](int line) { return starts_[line]; }

  // Writes bytes() bytes. Nearly all the time of resizing goes here.
  void sum(const Taps& taps, uint8_t* out) const {
    for (size_t offset = 0; offset < bytes_; offset += kStripBytes) {
      std::array<int32_t, kStripBytes> sums;
      sums.fill(1 << (kWeightBits - 1));
      const uint8_t* const* line = &starts_[taps.first];
      for (const int32_t weight : taps.weights) {
        const uint8_t* const strip = *line++ + offset;
        for (int lane = 0; lane < kStripBytes; ++lane) sums[lane] += weight * strip[lane];
      }
      for (int lane = 0; lane < kStripBytes; ++lane)
        out[offset + lane] = static_cast<uint8_t>(std::clamp(sums[lane] >> kWeightBits, 0, 255));
    }
  }

 private:
  size_t bytes_;
  std::vector<uint8_t> data_;
  std::vector<uint8_t*> starts_;
};

// Changes the height. A row of the result leaves as soon as its last tap has come.
class HeightStep final : public RowSink {
 public:
  HeightStep(Size from, std::vector<Taps> taps, RowSink& next)
      : width_(from.width),
        taps_(std::move(taps)),
        rows_(from.height, widest(), width_),
        out_(rows_.bytes()),
        next_(next) {}

  void take(const uint8_t* row) override {
    std::memcpy(rows_[taken_++], row, kColours * width_);
    for (; given_ < taps_.size() && taps_[given_].end() <= taken_; ++given_) {
      rows_.sum(taps_[given_], out_.data());
      next_.take(out_.data());
    }
  }

 private:
  int widest() const {
    size_t most = 0;
    for (const Taps& taps : taps_) most = std::max(most, taps.weights.size());
    return static_cast<int>(most);
  }

  int width_;
  std::vector<Taps> taps_;
  Lines rows_;
  std::vector<uint8_t> out_;
  RowSink& next_;
  int taken_ = 0;
  size_t given_ = 0;
};

// Changes the width. It gathers a strip of rows as short columns, so that its sums are of whole lines too.
class WidthStep final : public RowSink {
 public:
  WidthStep(Size from, std::vector<Taps> taps, RowSink& next)
      : from_(from),
        taps_(std::move(taps)),
        columns_(from.width, from.width, kStripPixels),
        sums_(kStripBytes * taps_.size()),
        out_(kColours * taps_.size()),
        next_(next) {}

  void take(const uint8_t* row) override {
    const int place = taken_++ % kStripPixels;
    for (int x = 0; x < from_.width; ++x) std::memcpy(columns_[x] + kColours * place, row + kColours * x, kColours);
    if (place + 1 == kStripPixels || taken_ == from_.height) give(place + 1);
  }

 private:
  void give(int rows) {
    const size_t width = taps_.size();
    for (size_t x = 0; x < width; ++x) columns_.sum(taps_[x], &sums_[kStripBytes * x]);
    for (int y = 0; y < rows; ++y) {
      for (size_t x = 0; x < width; ++x)
        std::memcpy(&out_[kColours * x], &sums_[kStripBytes * x + kColours * y], kColours);
      next_.take(out_.data());
    }
  }

  Size from_;
  std::vector<Taps> taps_;
  Lines columns_;
  std::vector<uint8_t> sums_;
  std::vector<uint8_t> out_;
  RowSink& next_;
  int taken_ = 0;
};

// Writes each row where it lies in the upright picture.
class TurningStep final : public RowSink {
 public:
  TurningStep(Orientation orientation, ImageTile& upright)
      : orientation_(orientation), stored_(orientation.turned({upright.width, upright.height})), upright_(upright) {}

  void take(const uint8_t* row) override {
    const int64_t pixel = kColours, line = pixel * upright_.width;
    const int64_t x_stride = orientation_.transposes ? line : pixel, y_stride = orientation_.transposes ? pixel : line;
    uint8_t* const start = &upright_.rgb[y_stride * (orientation_.mirrors_y ? stored_.height - 1 - taken_ : taken_)];
    for (int x = 0; x < stored_.width; ++x)
      std::memcpy(start + x_stride * (orientation_.mirrors_x ? stored_.width - 1 - x : x), row + pixel * x, kColours);
    ++taken_;
  }

 private:
  Orientation orientation_;
  Size stored_;
  ImageTile& upright_;
  int taken_ = 0;
};

}  // namespace

Resizer::Resizer(Size stored, Orientation orientation, Size wanted, Filter filter)
    : result_{wanted.width, wanted.height, std::vector<uint8_t>(kColours * wanted.pixels())} {
  const Size upright = orientation.turned(stored), to = orientation.turned(wanted);
  const auto add_width_step = [&](int height) {
    if (to.width == stored.width) return;
    steps_.push_back(std::make_unique<WidthStep>(
        Size{stored.width, height}, taps_of(filter, stored.width, to.width, orientation.mirrors_x), *steps_.back()));
  };
  const auto add_height_step = [&](int width) {
    if (to.height == stored.height) return;
    steps_.push_back(std::make_unique<HeightStep>(
        Size{width, stored.height}, taps_of(filter, stored.height, to.height, orientation.mirrors_y), *steps_.back()));
  };

  // The order shows in the rounding. Pillow 13 starts with the upright width, unless the height shrinks by much more.
  const bool starts_with_upright_width =
      upright.height - wanted.height <= std::max(2 * (upright.width - wanted.width), 0);
  steps_.push_back(std::make_unique<TurningStep>(orientation, result_));
  if (starts_with_upright_width != orientation.transposes) {
    add_height_step(to.width);
    add_width_step(stored.height);
  } else {
    add_width_step(to.height);
    add_height_step(stored.width);
  }
}

ImageTile resized(ImageTile picture, Size wanted, Filter filter) {
  const Size size{picture.width, picture.height};
  if (size == wanted) return picture;
  Resizer resizer(size, {}, wanted, filter);
  for (int y = 0; y < size.height; ++y) resizer.take(&picture.rgb[size_t{kColours} * size.width * y]);
  return resizer.finish();
}

}  // namespace hunch::image
