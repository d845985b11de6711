#pragma once

#include <filesystem>
#include <string>

namespace hunch::hub {

// A model that is on this machine, as its source gave it.
struct LocalModel {
  enum class Format { gguf, safetensors };

  Format format;
  std::filesystem::path path;  // a GGUF file or a safetensors folder
  std::string name;            // short, for people
  std::string origin;          // the same for every version of this model: a repository or an absolute path
};

}  // namespace hunch::hub
