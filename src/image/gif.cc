#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "image/decoder.h"

namespace hunch::image {
namespace {

class GifDecoder final : public Decoder {
 public:
  explicit GifDecoder(std::string_view bytes) : unread_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) fail_with(error);
    find_first_frame();
    // A frame may reach past the screen, which then grows, as in Pillow and in browsers.
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width < 1 || frame.Height < 1) fail_as_damaged("GIF", "its first frame has no pixels");
    header_.size = {std::max(gif_->SWidth, frame.Left + frame.Width),
                    std::max(gif_->SHeight, frame.Top + frame.Height)};
    header_.working_bytes = Size{frame.Width, frame.Height}.pixels();
  }

  void decode(RowSink& sink) override {
    const GifImageDesc& frame = gif_->Image;
    const UntouchedBytes indices(header_.working_bytes);
    const auto line = [&](int y) { return indices.data() + int64_t{frame.Width} * y; };
    const auto read_lines = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) check(DGifGetLine(gif_.get(), line(y), frame.Width));
    };
    read_lines(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_lines(step / 2, step);

    const Palette colours = palette();
    const std::vector<uint8_t> blank(size_t{kColours} * header_.size.width, 255);
    std::vector<uint8_t> row = blank;
    for (int y = -frame.Top; y < header_.size.height - frame.Top; ++y) {
      const bool is_covered = y >= 0 && y < frame.Height;
      for (int x = 0; is_covered && x < frame.Width; ++x)
        std::memcpy(&row[kColours * (frame.Left + x)], colours[line(y)[x]].data(), kColours);
      sink.take(is_covered ? row.data() : blank.data());
    }
  }

 private:
  using Palette = std::array<std::array<uint8_t, kColours>, 256>;

  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  void find_first_frame() {
    for (;;) {
      while (unread_.starts_with('\0')) unread_.remove_prefix(1);  // Some encoders pad their blocks.
      GifRecordType record = UNDEFINED_RECORD_TYPE;
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == IMAGE_DESC_RECORD_TYPE) return check(DGifGetImageDesc(gif_.get()));
      if (record != EXTENSION_RECORD_TYPE) fail_as_damaged("GIF", "it has no frame");
      int code = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif_.get(), &code, &block));
      if (GraphicsControlBlock control; code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
                                        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        transparent_ = control.TransparentColor;
      while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
    }
  }

  // Without a table of colours, an index is a level of grey. Past the table's end it is black.
  Palette palette() const {
    const ColorMapObject* table = gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    Palette colours{};
    for (int index = 0; index < std::ssize(colours); ++index) {
      if (index == transparent_) {
        colours[index].fill(255);
      } else if (table == nullptr) {
        colours[index].fill(static_cast<uint8_t>(index));
      } else if (index < table->ColorCount) {
        colours[index] = {table->Colors[index].Red, table->Colors[index].Green, table->Colors[index].Blue};
      }
    }
    return colours;
  }

  void check(int result) const {
    if (result != GIF_OK) fail_with(gif_->Error);
  }

  [[noreturn]] void fail_with(int error) const {
    if (is_truncated_) fail_as_truncated("GIF");
    const char* const cause = GifErrorString(error);
    fail_as_damaged("GIF", cause != nullptr ? cause : "it cannot be decoded");
  }

  static int on_read(GifFileType* gif, GifByteType* out, int count) {
    GifDecoder& self = *static_cast<GifDecoder*>(gif->UserData);
    const size_t copied = self.unread_.copy(reinterpret_cast<char*>(out), count);
    self.unread_.remove_prefix(copied);
    self.is_truncated_ |= copied < count;
    return static_cast<int>(copied);
  }

  std::string_view unread_;
  bool is_truncated_ = false;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, Closer> gif_;
};

}  // namespace

std::unique_ptr<Decoder> open_gif(std::string_view bytes) { return std::make_unique<GifDecoder>(bytes); }

}  // namespace hunch::image
