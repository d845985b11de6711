#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gguf/reader.h"
#include "hub/model_name.h"
#include "hub/origin.h"
#include "hunch/draft_choice.h"

namespace hunch {

// A choice, and where its weights are: in a repository, in a file, or else in the model itself.
struct DrafterCandidate : DraftChoice {
  std::optional<hub::RepositoryName> repository;
  std::filesystem::path file;

  bool is_whole_model() const { return drafter == "model"; }
  // For notices.
  std::string title() const { return name.empty() ? "the model's own prediction head" : name; }
};

// The file that the reader was opened on, or a part of it.
const std::filesystem::path& path_of(const gguf::Reader& file);

// All that exist for `target`, best first, as far as that shows without the network and without opening them.
std::vector<DrafterCandidate> candidates_for(const Model& target, const hub::Origin& origin);

}  // namespace hunch
