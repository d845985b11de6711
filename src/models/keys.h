#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"

namespace hunch {

// The metadata under an architecture's name: for qwen3, "block_count" is "qwen3.block_count". A value that is out of
// range throws, and so does an absent one without a fallback.
class Keys {
 public:
  Keys(const gguf::Metadata& metadata, std::string_view architecture)
      : metadata_(metadata), prefix_(std::string(architecture) + ".") {}

  int integer(std::string_view name, int low, int high, std::optional<int> fallback = {}) const {
    return metadata_.bounded(key(name), low, high, fallback);
  }
  double real(std::string_view name, double low, double high, double fallback) const;
  std::string_view string(std::string_view name, std::string_view fallback) const {
    return metadata_.string(key(name)).value_or(fallback);
  }
  // From one number for all layers, or a list with at least one for each.
  std::vector<int> by_layer(std::string_view name, int layers, int low, int high, int fallback) const;
  // Which layers are of the cheap kind. From a list, or else from a period whose last layer is not.
  std::vector<bool> pattern(std::string_view list, std::string_view period, int layers, int usual_period) const;

 private:
  std::string key(std::string_view name) const { return prefix_ + std::string(name); }
  bool is_list(std::string_view name) const;

  const gguf::Metadata& metadata_;
  std::string prefix_;
};

}  // namespace hunch
