#pragma once

#include "base/image_settings.h"
#include "image/filter.h"
#include "image/picture.h"

namespace hunch::image {

// The sizes that a family's processor takes a picture through. Only for SmolVLM do they differ.
struct Scaling {
  Filter filter;
  Size first;
  Size grid;  // a whole number of tiles
  Size tile;
};

Scaling scaling_of(Size upright, const ImageSettings& settings);

}  // namespace hunch::image
