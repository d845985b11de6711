#include <webp/decode.h>
#include <webp/demux.h>

#include <vector>

#include "image/decoder.h"

namespace hunch::image {
namespace {

class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(std::string_view bytes) {
    const WebPData file{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    chunks_.reset(WebPDemuxPartial(&file, &state));
    if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER || is_shorter_than_stated(file))
      fail_as_truncated("WebP");
    if (!chunks_ || WebPDemuxGetFrame(chunks_.get(), 1, &frame_) == 0)
      fail_as_damaged("WebP", "its chunks are not valid");
    header_.size = {static_cast<int>(WebPDemuxGetI(chunks_.get(), WEBP_FF_CANVAS_WIDTH)),
                    static_cast<int>(WebPDemuxGetI(chunks_.get(), WEBP_FF_CANVAS_HEIGHT))};
    if (WebPGetFeatures(frame_.fragment.bytes, frame_.fragment.size, &features_) != VP8_STATUS_OK ||
        frame_.x_offset + features_.width > header_.size.width ||
        frame_.y_offset + features_.height > header_.size.height)
      fail_as_damaged("WebP", "its first frame is not valid");

    if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks_.get(), "EXIF", 1, &exif) != 0)
      header_.orientation = orientation_in({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    // libwebp holds a second copy of what is coded without loss, as transparency is.
    constexpr int kLossy = 1;
    header_.working_bytes = frame_bytes() * (features_.format == kLossy && frame_.has_alpha == 0 ? 1 : 2);
  }

  void decode(RowSink& sink) override {
    const UntouchedBytes rgba(frame_bytes()), second_copy(header_.working_bytes - frame_bytes());
    const int stride = 4 * features_.width;
    if (WebPDecodeRGBAInto(frame_.fragment.bytes, frame_.fragment.size, rgba.data(), frame_bytes(), stride) == nullptr)
      fail_as_damaged("WebP", "its pixels cannot be decoded");
    // An animation's first frame may cover only a part of the canvas.
    const std::vector<uint8_t> blank(size_t{kColours} * header_.size.width, 255);
    std::vector<uint8_t> row = blank;
    for (int y = -frame_.y_offset; y < header_.size.height - frame_.y_offset; ++y) {
      const bool is_covered = y >= 0 && y < features_.height;
      if (is_covered)
        lay_over_white(rgba.data() + int64_t{stride} * y, features_.width, &row[kColours * frame_.x_offset]);
      sink.take(is_covered ? row.data() : blank.data());
    }
  }

 private:
  // The file starts with "RIFF", and with the length of what follows that length.
  static bool is_shorter_than_stated(const WebPData& file) {
    uint64_t length = 0;
    for (int at = 7; at >= 4; --at) length = length << 8 | file.bytes[at];
    return file.size < length + 8;
  }

  uint64_t frame_bytes() const { return uint64_t{4} * features_.width * features_.height; }

  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks_{nullptr, WebPDemuxDelete};
  WebPIterator frame_{};
  WebPBitstreamFeatures features_{};
};

}  // namespace

std::unique_ptr<Decoder> open_webp(std::string_view bytes) { return std::make_unique<WebpDecoder>(bytes); }

}  // namespace hunch::image
