#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

namespace hunch::test {

// This process's own folder, which is removed unless it crashes.
inline const std::filesystem::path& scratch_folder() {
  static const struct Folder {
    Folder() { create_directories(path); }
    ~Folder() {
      std::error_code ignored;
      remove_all(path, ignored);
    }
    std::filesystem::path path = std::filesystem::temp_directory_path() / ("hunch-fuzz-" + std::to_string(getpid()));
  } kFolder;
  return kFolder.path;
}

}  // namespace hunch::test
