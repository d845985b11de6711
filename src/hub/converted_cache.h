#pragma once

#include <filesystem>
#include <vector>

#include "hub/local_model.h"
#include "hunch/types.h"

namespace hunch::hub {

// Returns the conversion under `cache`, making it if it is absent, stale or damaged. Safetensors, and tensors that an
// adapter changes, become Q8_0. A recipe has one copy. Safe across threads and processes; a hit takes no lock and
// writes nothing.
std::filesystem::path cached_conversion(const Recipe& recipe, const std::filesystem::path& cache,
                                        const Reporter& reporter);

// Where that copy is, or would be.
std::filesystem::path converted_file(const Recipe& recipe, const std::filesystem::path& cache);

struct ConvertedCopy {
  std::string name;                          // of the model
  std::vector<std::filesystem::path> files;  // the GGUF file first
};
std::vector<ConvertedCopy> converted_copies(const std::filesystem::path& cache);

}  // namespace hunch::hub
