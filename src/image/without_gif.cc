// Built in place of gif.cc where there is no giflib.

#include "base/error.h"
#include "image/decoder.h"

namespace hunch::image {

std::unique_ptr<Decoder> open_gif(std::string_view /*bytes*/) {
  fail(ErrorKind::bad_file, "the image's format is GIF, which hunch does not read on Windows; use PNG, JPEG or WebP");
}

}  // namespace hunch::image
