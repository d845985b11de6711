#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hunch {

struct KnownDrafter {
  std::string_view repository;
  uint64_t megabytes = 0;  // of its download, roughly
};

// The general draft model serves a target of any vocabulary, but knows mostly English and code.
inline constexpr KnownDrafter kGeneralDrafter{"HuggingFaceTB/SmolLM2-135M-Instruct", 270};

// What a model is known by.
struct ModelIdentity {
  std::string_view architecture;
  int layers;
  int width;
  int vocabulary;
  std::vector<std::string> names;       // of the model itself, from anywhere and in any spelling
  std::vector<std::string> base_names;  // of the models that it was made from
  bool is_for_chat = false;             // as far as anything but its names says
};

// Drafters that were trained on this very model's hidden states, best first.
std::vector<KnownDrafter> published_drafters(const ModelIdentity& model);
// A small model with the same tokens, or null.
const KnownDrafter* small_relative(const ModelIdentity& model);

}  // namespace hunch
