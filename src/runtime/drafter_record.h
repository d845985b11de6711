#pragma once

#include <filesystem>
#include <string>

#include "speculate/acceptance_watch.h"

namespace hunch {

// What earlier runs have found out about one drafter of one model, in a file of the tuning folder. It is only a head
// start: errors are ignored, and it lapses, since the text, the hub and hunch itself all change.
struct DrafterRecord {
  Doubt doubt;          // counts for a week
  std::string refusal;  // why it could not be fetched, where trying again would not help; counts for a day

  // `key` tells the pair from all others. Empty if `tuning_folder` is, and then nothing is kept.
  static std::filesystem::path file_in(const std::filesystem::path& tuning_folder, const std::string& key);
  static DrafterRecord load(const std::filesystem::path& file);
  void save(const std::filesystem::path& file) const;
};

}  // namespace hunch
