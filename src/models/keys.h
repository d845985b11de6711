#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"

namespace hunch {

// The metadata under an architecture's name: for qwen3, "block_count" is "qwen3.block_count". Other converters'
// spellings are read as llama.cpp's, and a missing key has its family's default. A value that is out of range throws,
// and so does an absent one without a fallback.
class Keys {
 public:
  Keys(const gguf::Metadata& metadata, std::string_view architecture);

  bool has(std::string_view name) const { return metadata_.entries().contains(prefix_ + std::string(name)); }
  int integer(std::string_view name, int low, int high, std::optional<int> fallback = {}) {
    return metadata_.bounded(key(name), low, high, fallback);
  }
  double real(std::string_view name, double low, double high, double fallback);
  bool flag(std::string_view name, bool fallback) { return metadata_.flag(key(name)).value_or(fallback); }
  std::string_view string(std::string_view name, std::string_view fallback) {
    return metadata_.string(key(name)).value_or(fallback);
  }
  // Empty if it is absent.
  std::vector<int64_t> integers(std::string_view name);
  // One number, or a list that has the same for every layer.
  double common_real(std::string_view name, double low, double high, double fallback);
  // From one number for all layers, or a list with at least one for each.
  std::vector<int> by_layer(std::string_view name, int layers, int low, int high, int fallback);
  // Which layers are of the cheap kind. From a list, or else from a period whose last layer is not.
  std::vector<bool> pattern(std::string_view list, std::string_view period, int layers, int usual_period);
  bool is_list(std::string_view name) const;

  // Counts the key as read if its value is in this range, where it asks for nothing new.
  void allow(std::string_view name, double low, double high);
  // Counts keys as read whose values the tensors' shapes repeat.
  void follow_from_shapes(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) key(name);
  }
  // Throws for a key that nobody has read, and that may change the arithmetic.
  void refuse_unread() const;

 private:
  // Notes it as read.
  std::string key(std::string_view name) { return *read_.insert(prefix_ + std::string(name)).first; }

  std::string prefix_;
  gguf::Metadata metadata_;
  std::set<std::string> read_;
};

}  // namespace hunch
