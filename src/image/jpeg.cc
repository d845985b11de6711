// clang-format off
#include <cstdio>  // jpeglib.h needs it, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/os/long_jump.h"
#include "image/decoder.h"

namespace hunch::image {
namespace {

// From CMYK to RGB in place. The inks are stored inverted, as Adobe began to and as Pillow and browsers assume.
void mix_inks(uint8_t* row, int pixels) {
  for (int x = 0; x < pixels; ++x) {
    const unsigned light = row[4 * x + 3];
    for (int colour = 0; colour < kColours; ++colour)
      row[kColours * x + colour] = static_cast<uint8_t>((row[4 * x + colour] * light + 127) / 255);
  }
}

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view bytes) : file_bytes_(bytes.size()) {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    jpeg_.client_data = this;
    run([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, on_app1);
      jpeg_read_header(&jpeg_, TRUE);
      has_several_scans_ = jpeg_has_multiple_scans(&jpeg_) != 0;
    });
    if (has_met_end_) fail_as_truncated("JPEG");
    header_.size = {static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)};
    header_.orientation = orientation_in(exif_);
    for (int index = 0; has_several_scans_ && index < jpeg_.num_components; ++index) {
      const jpeg_component_info& component = jpeg_.comp_info[index];
      header_.working_bytes += uint64_t{sizeof(JBLOCK)} * component.width_in_blocks * component.height_in_blocks;
    }
  }

  void decode(RowSink& sink) override {
    const bool has_inks = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_.dct_method = JDCT_ISLOW;  // which gives the same pixels on every CPU
    jpeg_.progress = &progress_;
    const UntouchedBytes coefficients(header_.working_bytes);
    run([&] { jpeg_start_decompress(&jpeg_); });
    for (int index = 0; index < jpeg_.num_components; ++index) {
      if (jpeg_.comp_info[index].quant_table == nullptr) fail_as_damaged("JPEG", "one of its colours is missing");
    }
    std::vector<uint8_t> row(size_t{4} * header_.size.width);
    for (int y = 0; y < header_.size.height; ++y) {
      JSAMPROW start = row.data();
      run([&] { jpeg_read_scanlines(&jpeg_, &start, 1); });
      // Some cameras leave out the end marker. Only in a single Huffman scan would libjpeg notice if more were missing.
      if (has_met_end_ && (has_several_scans_ || jpeg_.arith_code != 0)) fail_as_truncated("JPEG");
      if (has_inks) mix_inks(row.data(), header_.size.width);
      sink.take(row.data());
    }
    if (!has_several_scans_ && jpeg_.unread_marker == 0) expect_end_of_scan();
  }

 private:
  struct State : jpeg_decompress_struct {
    ~State() { jpeg_destroy_decompress(this); }
  };

  static JpegDecoder& owner(j_common_ptr jpeg) { return *static_cast<JpegDecoder*>(jpeg->client_data); }

  // A scan of a few bytes can cost a walk over the whole picture. Encoders write about 10.
  int most_scans() const {
    return static_cast<int>(std::min<int64_t>(256, (int64_t{1} << 32) / header_.size.pixels()));
  }

  // JPEG has no checksum, and almost any bytes decode. The sign of damage is that the pixels end before their data
  // does.
  void expect_end_of_scan() const {
    const std::span rest(jpeg_.src->next_input_byte, jpeg_.src->bytes_in_buffer);
    const auto is_padding = [](JOCTET byte) { return byte == 0 || byte == 0xff; };
    const auto marker =
        std::ranges::adjacent_find(rest, [&](JOCTET a, JOCTET b) { return a == 0xff && !is_padding(b); });
    // Such is an unfinished download, whose remainder is zeros.
    if (marker == rest.end() && rest.size() > 2) fail_as_truncated("JPEG");
    // Cameras do leave some stray bytes, so only what would be a visible part of the picture counts.
    const size_t stray = std::count_if(rest.begin(), marker, std::not_fn(is_padding));
    if (stray > std::max<size_t>(256, file_bytes_ / 100)) fail_as_damaged("JPEG", "its data does not fit its pixels");
  }

  template <class Calls>
  void run(const Calls& calls) {
    if (os::runs_without_jump(jump_, calls)) return;
    if (has_met_end_) fail_as_truncated("JPEG");
    if (jpeg_.progress != nullptr && jpeg_.input_scan_number > most_scans())
      fail(ErrorKind::bad_file, "the JPEG image has more scans than the limit of {}", most_scans());
    switch (errors_.msg_code) {
      case JERR_OUT_OF_MEMORY:
        throw std::bad_alloc();
      case JERR_BAD_PRECISION:
      case JERR_SOF_UNSUPPORTED:
        fail(ErrorKind::bad_file,
             "the JPEG image is lossless, hierarchical or not of 8 bits, which hunch does not read");
      case JERR_IMAGE_TOO_BIG:
        fail(ErrorKind::bad_file, "the JPEG image has {} by {} pixels, and the limit is {} a side", jpeg_.image_width,
             jpeg_.image_height, JPEG_MAX_DIMENSION);
      default:
        std::array<char, JMSG_LENGTH_MAX> cause{};
        errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), cause.data());
        fail_as_damaged("JPEG", cause.data());
    }
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) { std::longjmp(owner(jpeg).jump_, 1); }

  // After most warnings libjpeg would go on, and make up the pixels that it lacks.
  static void on_message(j_common_ptr jpeg, int level) {
    if (level >= 0) return;
    switch (jpeg->err->msg_code) {
      case JWRN_JPEG_EOF:
        owner(jpeg).has_met_end_ = true;
        return;
      case JWRN_ADOBE_XFORM:
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return;
      default:
        on_error(jpeg);
    }
  }

  static void on_progress(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number > owner(jpeg).most_scans()) on_error(jpeg);
  }

  // Notes where the EXIF data is. jpeg_save_markers would take time with the square of the number of segments.
  static boolean on_app1(j_decompress_ptr jpeg) {
    JpegDecoder& self = owner(reinterpret_cast<j_common_ptr>(jpeg));
    const JOCTET* const start = jpeg->src->next_input_byte;
    const std::string_view rest(reinterpret_cast<const char*>(start), jpeg->src->bytes_in_buffer);
    const size_t length = rest.size() < 2 ? 2 : std::max(start[0] << 8 | start[1], 2);
    if (self.exif_.empty() && length <= rest.size() && rest.substr(2, length - 2).starts_with("Exif"))
      self.exif_ = rest.substr(2, length - 2);
    jpeg->src->skip_input_data(jpeg, static_cast<long>(length));
    return TRUE;
  }

  size_t file_bytes_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
  std::jmp_buf jump_{};
  std::string_view exif_;
  bool has_several_scans_ = false;
  bool has_met_end_ = false;
  State jpeg_{};
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view bytes) { return std::make_unique<JpegDecoder>(bytes); }

}  // namespace hunch::image
