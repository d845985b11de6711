#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hunch::hub {

// A model that is on this machine, as its source gave it.
struct LocalModel {
  enum class Format { gguf, safetensors, peft };

  Format format;
  std::filesystem::path path;  // a GGUF file, or a folder
  std::string name;            // short, for people
  std::string origin;          // the same for every version of this model: a repository or an absolute path

  bool is_from_hub() const { return !std::filesystem::path(origin).has_root_directory(); }
};

// A base model, and what is to be merged into it.
struct Recipe {
  struct Addition {
    LocalModel adapter;
    float scale;
  };

  LocalModel base;
  std::vector<Addition> additions;

  std::string name() const {
    std::string joined = base.name;
    for (const Addition& addition : additions) joined += "+" + addition.adapter.name;
    return joined;
  }
};

}  // namespace hunch::hub
