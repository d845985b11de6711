#include <png.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "base/os/long_jump.h"
#include "image/decoder.h"

namespace hunch::image {
namespace {

// The chunk may follow the pixels, where libpng would find it only after decoding them.
std::string_view exif_of_png(std::string_view bytes) {
  constexpr size_t kSignature = 8, kFrame = 12;  // A chunk's length, type and checksum frame its data.
  for (size_t at = kSignature; at + kFrame <= bytes.size();) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(bytes.data() + at));
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "eXIf") return bytes.substr(at + 8, length);
    if (type == "IEND") break;
    at += kFrame + length;
  }
  return {};
}

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(std::string_view bytes) : unread_(bytes), allowance_(bytes.size()) {
    state_.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
    state_.info = png_create_info_struct(state_.png);
    if (state_.info == nullptr) throw std::bad_alloc();
    run([&](png_structp png, png_infop info) {
      png_set_read_fn(png, this, on_read);
      png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Ours have a better message.
      // Skips all metadata, however long. So none is inflated, and a bad colour profile does no harm.
      png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png, 0);
      png_read_info(png, info);
    });
    header_.size = {static_cast<int>(png_get_image_width(state_.png, state_.info)),
                    static_cast<int>(png_get_image_height(state_.png, state_.info))};
    header_.orientation = orientation_in(exif_of_png(bytes));
    if (png_get_interlace_type(state_.png, state_.info) != PNG_INTERLACE_NONE)
      header_.working_bytes = uint64_t{4} * header_.size.pixels();
  }

  void decode(RowSink& sink) override {
    int passes = 1;
    run([&](png_structp png, png_infop info) {
      png_set_expand(png);
      png_set_strip_16(png);
      png_set_gray_to_rgb(png);
      passes = png_set_interlace_handling(png);
      png_read_update_info(png, info);
    });
    const bool has_alpha = png_get_channels(state_.png, state_.info) == 4;
    const size_t row_bytes = png_get_rowbytes(state_.png, state_.info);
    const size_t stride = passes > 1 ? row_bytes : 0;
    const UntouchedBytes rows(row_bytes + stride * (header_.size.height - 1));
    for (int pass = 1; pass <= passes; ++pass) {
      for (int y = 0; y < header_.size.height; ++y) {
        uint8_t* const row = rows.data() + stride * y;
        allowance_ = 4 * row_bytes + kSlack;
        run([&](png_structp png, png_infop) { png_read_row(png, row, nullptr); });
        if (pass < passes) continue;
        if (has_alpha) lay_over_white(row, header_.size.width, row);
        sink.take(row);
      }
    }
  }

 private:
  // With the last row, libpng inflates whatever is left of the stream, which might be gigabytes. So a row may use only
  // this much more of the file than its pixels could need.
  static constexpr size_t kSlack = 256 << 10;

  struct State {
    png_structp png = nullptr;
    png_infop info = nullptr;
    ~State() { png_destroy_read_struct(&png, &info, nullptr); }
  };

  template <class Calls>
  void run(const Calls& calls) {
    if (os::runs_without_jump(png_jmpbuf(state_.png), [&] { calls(state_.png, state_.info); })) return;
    if (is_truncated_) fail_as_truncated("PNG");
    fail_as_damaged("PNG", cause_.data());
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& cause = static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_;
    std::snprintf(cause.data(), cause.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    PngDecoder& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    self.is_truncated_ = count > self.unread_.size();
    if (self.is_truncated_ || count > self.allowance_) png_error(png, "it has far more data than pixels");
    std::memcpy(out, self.unread_.data(), count);
    self.unread_.remove_prefix(count);
    self.allowance_ -= count;
  }

  std::string_view unread_;
  size_t allowance_;
  bool is_truncated_ = false;
  std::array<char, 200> cause_{};
  State state_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view bytes) { return std::make_unique<PngDecoder>(bytes); }

}  // namespace hunch::image
