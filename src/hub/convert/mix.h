#pragma once

#include <cstdint>
#include <string_view>

#include "hub/convert/plan.h"

namespace hunch::hub {

// Which tensor gets which type in a file of one label. The K mixes are llama.cpp's, so sizes and quality compare.
class Mix {
 public:
  Mix(WeightType type, const Plan& plan);

  std::string_view label() const { return recipe_.label; }
  uint32_t file_type() const { return recipe_.file_type; }
  gguf::TensorType type_of(const PlannedTensor& tensor) const;

 private:
  struct Recipe {
    std::string_view label;
    uint32_t file_type;  // llama.cpp's id for the label
    gguf::TensorType usual;
  };
  static Recipe recipe_of(WeightType type);
  bool is_sensitive(std::string_view name) const;

  Recipe recipe_;
  int layers_ = 0;
  std::string_view head_ = "token_embd.weight";
};

}  // namespace hunch::hub
