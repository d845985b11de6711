#pragma once

#include <map>
#include <string>

#include "hub/convert/source.h"
#include "hub/json.h"

// Checkpoints whose weights are in FP8, or in MXFP4, with their scales in tensors of their own.
namespace hunch::hub {

// Throws for any other kind of quantisation.
void check_quantization(const Json& config);

// Joins weights with their scales: FP8 gives floats, and DeepSeek's FP4 gives MXFP4. Drops the scales of activations,
// which stay more precise here. Throws for FP8 without a scale.
void apply_scales(std::map<std::string, Source>& tensors);

}  // namespace hunch::hub
