#pragma once

#include <filesystem>
#include <string>

#include "hub/convert/plan.h"
#include "hub/local_model.h"

// The image encoder of a safetensors model, in the form of llama.cpp's mmproj files.
namespace hunch::hub {

// Raise this whenever the same source would give other bytes, or a refused one would convert.
inline constexpr int kImageEncoderVersion = 1;

// Whether config.json describes one, of any kind.
bool describes_image_encoder(const std::filesystem::path& folder);

// For a recipe whose base is safetensors. Throws for a setting that the encoder or its processor would not obey.
Plan plan_image_encoder(const Recipe& recipe);

// The type of an encoder that goes with a model of this type. It is small, and is never narrower than 8 bits.
WeightType image_encoder_type(WeightType of_model);

}  // namespace hunch::hub
