#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "hub/convert/source.h"
#include "hunch/hub.h"

namespace hunch::hub {

// A tensor of the output, and where its rows come from.
struct PlannedTensor {
  std::string name;
  Source source;
  bool is_kept = false;  // in its source's type, whatever the file's
};

// A short vector that is worked out from the configuration.
struct ComputedTensor {
  std::string name;
  std::vector<float> values;
  gguf::TensorType type = gguf::TensorType::f32;
};

// Everything about a GGUF file but its weight type. It holds no weights, and keeps their files open.
struct Plan {
  gguf::Metadata metadata;
  std::vector<ComputedTensor> computed;
  std::vector<PlannedTensor> tensors;
};

// Streams the weights to `output` a few rows at a time. Matrices get `type`, and the rest F32. Throws if a weight is
// not finite or does not fit its type. `model` names the source in progress reports.
void write_plan(Plan plan, const std::filesystem::path& output, WeightType type, std::string_view model,
                const Reporter& reporter);

}  // namespace hunch::hub
