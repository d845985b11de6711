#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hunch/hub.h"

// Each place that models are kept in. These skip what they cannot read, and may give two models one name.
namespace hunch::hub {

inline constexpr const char* kHubKeeper = "Hugging Face";
inline constexpr const char* kOwnKeeper = "hunch";

// With the converted copies, also those whose source is elsewhere.
std::vector<StoredModel> cached_models(const HubOptions& options);
std::vector<StoredModel> gguf_models(const HubOptions::GgufFolder& source);
std::vector<StoredModel> ollama_models(const std::filesystem::path& folder);

// The names, from `folder` on and in order, of the files and links below it: at most 100,000, and 8 levels deep.
std::vector<std::string> files_below(const std::filesystem::path& folder);
// A link takes no room.
StoredModel::File stored_file(const std::filesystem::path& path, bool is_own = false);

}  // namespace hunch::hub
