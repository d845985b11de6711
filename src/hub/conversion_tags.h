#pragma once

#include <optional>
#include <string_view>

#include "hub/download/http.h"
#include "hub/local_model.h"
#include "hunch/hub.h"

// The tags of "owner/repo:Q4_K_M" that a safetensors repository can meet by conversion.
namespace hunch::hub {

struct ConversionTag {
  std::string_view name;
  WeightType type;
};

// The first is what a name without a tag gets.
inline constexpr ConversionTag kConversionTags[] = {
    {"Q8_0", WeightType::q8_0}, {"Q6_K", WeightType::q6_k}, {"Q4_K_M", WeightType::q4_k_m}, {"Q4_0", WeightType::q4_0},
    {"BF16", WeightType::bf16}, {"F16", WeightType::f16},   {"F32", WeightType::f32}};

// In any case.
inline std::optional<ConversionTag> conversion_tag(std::string_view name) {
  for (const ConversionTag& tag : kConversionTags) {
    if (lower_case(tag.name) == lower_case(name)) return tag;
  }
  return std::nullopt;
}

// A repository's origin carries any tag but the default, so that each type has its own copy and stamp.
inline LocalModel with_tag(LocalModel model, const ConversionTag& tag) {
  if (tag.type != kConversionTags[0].type) model.origin.append(":").append(tag.name);
  return model;
}

inline ConversionTag tag_of(const LocalModel& model) {
  const size_t colon = model.origin.rfind(':');
  if (colon == std::string::npos || !model.is_from_hub()) return kConversionTags[0];
  return conversion_tag(model.origin.substr(colon + 1)).value_or(kConversionTags[0]);
}

}  // namespace hunch::hub
