#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hub/local_model.h"

namespace hunch::hub {

// The text file beside a converted copy, which says what the copy was made from. Version 1 has only the first three.
struct Stamp {
  int converter = 0;
  std::string source;    // from Sources::state
  std::string output;    // the copy's size and time
  std::string contents;  // a hash of the sources' bytes
  std::optional<Recipe> recipe;

  // Empty if the file is missing or unreadable.
  static Stamp load(const std::filesystem::path& file);
  void save(const std::filesystem::path& file) const;
};

}  // namespace hunch::hub
