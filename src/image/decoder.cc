#include "image/decoder.h"

#include <algorithm>

#include "base/error.h"

namespace hunch::image {
namespace {

using namespace std::string_view_literals;

constexpr size_t kMaxFileBytes = size_t{64} << 20;
constexpr int64_t kMaxSide = 65'535;                        // the most that JPEG and GIF can state
constexpr int64_t kMaxPixels = int64_t{1} << 28;            // Phones give up to 200 million.
constexpr uint64_t kMaxWorkingBytes = uint64_t{768} << 20;  // Such a photograph as a progressive JPEG takes 572 MiB.

bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(text);
}

// Of a format that people send and hunch does not read, or else empty.
std::string_view name_of_other_format(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 1024);
  const auto mentions = [&](std::string_view text) { return start.find(text) != std::string_view::npos; };
  if (has_at(bytes, 4, "ftyp")) {
    const std::string_view brands = bytes.substr(8, 40);
    const auto has = [&](std::string_view brand) { return brands.find(brand) != std::string_view::npos; };
    if (has("avif") || has("avis")) return "AVIF";
    if (has("heic") || has("heix") || has("mif1") || has("msf1")) return "HEIC";
    return "MP4 or QuickTime";
  }
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(tiff)) return "TIFF";
  }
  if (bytes.starts_with("BM") && has_at(bytes, 15, "\0\0\0"sv)) return "BMP";
  if (bytes.starts_with("\xff\x0a") || has_at(bytes, 4, "JXL ")) return "JPEG XL";
  if (bytes.starts_with("\xff\x4f\xff\x51") || has_at(bytes, 4, "jP  ")) return "JPEG 2000";
  if (bytes.starts_with("\0\0\1\0"sv)) return "ICO";
  if (mentions("%PDF-")) return "PDF";
  if (mentions("<html") || mentions("<!DOCTYPE html") || mentions("<!doctype html")) return "HTML";
  if (mentions("<svg") || mentions("<!DOCTYPE svg")) return "SVG";
  return {};
}

std::unique_ptr<Decoder> open_by_content(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return open_png(bytes);
  if (bytes.starts_with("\xff\xd8\xff")) return open_jpeg(bytes);
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return open_webp(bytes);
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return open_gif(bytes);
  if (const std::string_view name = name_of_other_format(bytes); !name.empty())
    fail(ErrorKind::bad_file, "the image's format is {}, which hunch does not read; use PNG, JPEG, WebP or GIF", name);
  fail(ErrorKind::bad_file, "the image is damaged, or is no PNG, JPEG, WebP or GIF file");
}

}  // namespace

std::unique_ptr<Decoder> open_image(std::string_view bytes) {
  if (bytes.empty()) fail(ErrorKind::bad_file, "the image is empty");
  if (bytes.size() > kMaxFileBytes)
    fail(ErrorKind::bad_file, "the image has {} bytes, and the limit is {} MiB", bytes.size(), kMaxFileBytes >> 20);
  std::unique_ptr<Decoder> decoder = open_by_content(bytes);
  const Header& header = decoder->header();
  expect_allowed_size(header.size.width, header.size.height);
  if (header.working_bytes > kMaxWorkingBytes) {
    fail(ErrorKind::bad_file,
         "the image of {} by {} pixels takes {} MiB to decode, and the limit is {} MiB; scale it down, or save it as a "
         "baseline JPEG",
         header.size.width, header.size.height, header.working_bytes >> 20, kMaxWorkingBytes >> 20);
  }
  return decoder;
}

void fail_as_damaged(std::string_view format, std::string_view cause) {
  fail(ErrorKind::bad_file, "the {} image is damaged: {}", format, cause);
}

void fail_as_truncated(std::string_view format) { fail_as_damaged(format, "the file is truncated"); }

void expect_allowed_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) fail(ErrorKind::bad_file, "the image is damaged: it has no pixels");
  if (std::max(width, height) > kMaxSide || width * height > kMaxPixels) {
    fail(ErrorKind::bad_file, "the image has {} by {} pixels, and the limit is {} a side and {} in all", width, height,
         kMaxSide, kMaxPixels);
  }
}

void lay_over_white(const uint8_t* rgba, int pixels, uint8_t* rgb) {
  for (int x = 0; x < pixels; ++x, rgba += 4, rgb += kColours) {
    const unsigned alpha = rgba[3];
    for (int colour = 0; colour < kColours; ++colour)
      rgb[colour] = static_cast<uint8_t>((rgba[colour] * alpha + 255 * (255 - alpha) + 127) / 255);
  }
}

}  // namespace hunch::image
