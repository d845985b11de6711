#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <string_view>

#include "image/picture.h"

namespace hunch::image {

struct Header {
  Size size;  // as stored
  Orientation orientation;
  uint64_t working_bytes = 0;  // for a format that cannot be decoded a row at a time
};

// One file. Making a decoder reads the header, and nothing whose cost grows with the pixels.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  const Header& header() const { return header_; }
  // Gives every row as stored, or throws. Call it once.
  virtual void decode(RowSink& sink) = 0;

 protected:
  Header header_;
};

// Tells the format by the content, and checks the limits. `bytes` must outlive the decoder.
std::unique_ptr<Decoder> open_image(std::string_view bytes);

// The rest is for the formats' own files.

std::unique_ptr<Decoder> open_png(std::string_view bytes);
std::unique_ptr<Decoder> open_jpeg(std::string_view bytes);
std::unique_ptr<Decoder> open_webp(std::string_view bytes);
std::unique_ptr<Decoder> open_gif(std::string_view bytes);

[[noreturn]] void fail_as_damaged(std::string_view format, std::string_view cause);
[[noreturn]] void fail_as_truncated(std::string_view format);
void expect_allowed_size(int64_t width, int64_t height);

// EXIF data that is absent or unreadable leaves a picture as it is, as it does in a browser.
Orientation orientation_in(std::string_view exif);

// From RGBA to RGB, which may be in the same place.
void lay_over_white(const uint8_t* rgba, int pixels, uint8_t* rgb);

// Memory whose pages cost nothing until they are written. The server counts it, and does not see a library's malloc, so
// an unused block also stands in for what a library is about to allocate.
class UntouchedBytes {
 public:
  explicit UntouchedBytes(size_t size) : data_(static_cast<uint8_t*>(::operator new(size))) {}
  UntouchedBytes(const UntouchedBytes&) = delete;
  UntouchedBytes& operator=(const UntouchedBytes&) = delete;
  ~UntouchedBytes() { ::operator delete(data_); }

  uint8_t* data() const { return data_; }

 private:
  uint8_t* volatile data_;  // or the compiler might drop a block that is never used
};

}  // namespace hunch::image
