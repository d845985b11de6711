#include <libexif/exif-data.h>

#include <string>

#include "image/decoder.h"

namespace hunch::image {

Orientation orientation_in(std::string_view exif) {
  // JPEG has this mark before the data. PNG and WebP should not, and some have it all the same.
  constexpr std::string_view kMark("Exif\0\0", 6);
  constexpr size_t kMostRead = 1 << 16;  // by libexif
  while (exif.starts_with(kMark)) exif.remove_prefix(kMark.size());
  if (exif.empty()) return {};
  const std::string marked = std::string(kMark).append(exif.substr(0, kMostRead));

  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(marked.data()), marked.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return {};

  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  uint32_t value = 0;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4) value = exif_get_long(entry->data, order);
  return {.mirrors_x = value == 2 || value == 3 || value == 7 || value == 8,
          .mirrors_y = value == 3 || value == 4 || value == 6 || value == 7,
          .transposes = value >= 5 && value <= 8};
}

}  // namespace hunch::image
