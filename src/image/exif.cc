#include "image/decoder.h"

namespace hunch::image {
namespace {

// EXIF data is a TIFF file. The tag is among the 12-byte entries of its first directory. 0 if it is not.
uint32_t orientation_tag_in(std::string_view tiff) {
  constexpr uint32_t kMagic = 42, kOrientationTag = 0x112, kShort = 3, kLong = 4, kEntryBytes = 12;
  const bool is_big_endian = tiff.starts_with("MM");
  const auto number_at = [&](uint64_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t index = 0; at + bytes <= tiff.size() && index < bytes; ++index)
      value = value << 8 | static_cast<uint8_t>(tiff[at + (is_big_endian ? index : bytes - 1 - index)]);
    return value;
  };
  if ((!is_big_endian && !tiff.starts_with("II")) || number_at(2, 2) != kMagic) return 0;
  const uint64_t directory = number_at(4, 4);
  uint64_t entry = directory + 2;
  for (uint32_t left = number_at(directory, 2); left > 0 && entry + kEntryBytes <= tiff.size();
       --left, entry += kEntryBytes) {
    if (number_at(entry, 2) != kOrientationTag) continue;
    const uint32_t type = number_at(entry + 2, 2);
    const uint64_t count = number_at(entry + 4, 4);
    if (count == 0 || (type != kShort && type != kLong)) return 0;
    const size_t bytes = type == kShort ? 2 : 4;
    return number_at(count * bytes <= 4 ? entry + 8 : number_at(entry + 8, 4), bytes);  // Longer values lie elsewhere.
  }
  return 0;
}

}  // namespace

Orientation orientation_in(std::string_view exif) {
  // JPEG has this mark before the data. PNG and WebP should not, and some have it all the same.
  constexpr std::string_view kMark("Exif\0\0", 6);
  while (exif.starts_with(kMark)) exif.remove_prefix(kMark.size());
  const uint32_t value = orientation_tag_in(exif);
  return {.mirrors_x = value == 2 || value == 3 || value == 7 || value == 8,
          .mirrors_y = value == 3 || value == 4 || value == 6 || value == 7,
          .transposes = value >= 5 && value <= 8};
}

}  // namespace hunch::image
