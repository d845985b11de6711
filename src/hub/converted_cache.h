#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "base/file.h"
#include "gguf/reader.h"
#include "hub/local_model.h"
#include "hunch/hub.h"

namespace hunch::hub {

// Returns the conversion under `options.cache`, making it if it is absent, stale or visibly damaged. Safetensors, and
// tensors that an adapter changes, become Q8_0. A recipe has one copy, with its image encoder in a second file. Safe
// across threads and processes; a hit takes no lock, writes nothing, and reads no weights unless `options.updates` is
// set.
std::filesystem::path cached_conversion(const Recipe& recipe, const HubOptions& options, const Reporter& reporter);

// If `file` is such a copy and its sources are still there, brings it up to date. If they are gone, it stays as it is.
void refresh_if_converted(const std::filesystem::path& file, const HubOptions& options, const Reporter& reporter);

// If `file` is such a copy, reads all of it, and makes it again if it is damaged.
void restore_if_converted(const std::filesystem::path& file, const HubOptions& options, const Reporter& reporter);

// Opens any file of weights. The reads of a converted copy or a download are verified, and restore it if it is damaged.
// It keeps copies of `options` and `reporter` for that.
std::shared_ptr<const InputFile> open_weights(const std::filesystem::path& file, const HubOptions& options,
                                              const Reporter& reporter);
gguf::Reader open_gguf(const std::filesystem::path& file, const HubOptions& options = {.offline = true},
                       const Reporter& reporter = {});

// What `file` was made from, if it is such a copy and that is still there.
std::optional<Recipe> recipe_of_copy(const std::filesystem::path& file);

// The image encoder of `file`, if that is a copy of safetensors that describe one. Throws why, if it did not convert.
std::optional<std::filesystem::path> encoder_of_copy(const std::filesystem::path& file);

// Where the copy is, or would be.
std::filesystem::path converted_file(const Recipe& recipe, const std::filesystem::path& cache);

struct ConvertedCopy {
  std::string name;                          // of the model
  std::vector<std::filesystem::path> files;  // the GGUF file first
  bool is_tagged;                            // a repository's tag asked for it
};
std::vector<ConvertedCopy> converted_copies(const std::filesystem::path& cache);

}  // namespace hunch::hub
