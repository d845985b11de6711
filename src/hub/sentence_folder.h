#pragma once

#include <filesystem>
#include <string>
#include <vector>

// The files that sentence-transformers adds to a model's folder.
namespace hunch::hub {

inline constexpr const char* kModulesFile = "modules.json";
inline constexpr const char* kTransformerSettingsFile = "sentence_bert_config.json";
inline constexpr const char* kSentenceSettingsFile = "config_sentence_transformers.json";

// One step from a text to its vector or score.
struct SentenceModule {
  std::string type;    // such as "Pooling"; with its Python package, if that is not sentence-transformers
  std::string folder;  // within the model's

  std::string config_file() const;
};

// Empty without a modules.json.
std::vector<SentenceModule> sentence_modules(const std::filesystem::path& folder);

// The names of those that conversion reads, which need not exist yet. Empty without a modules.json.
std::vector<std::string> sentence_files(const std::filesystem::path& folder);

// Whether the folder's name has this lower-case word, in any case. A snapshot goes by the name of its repository.
bool is_named_with(const std::filesystem::path& folder, std::string_view word);

}  // namespace hunch::hub
