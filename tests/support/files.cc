#include "support/files.h"

#include <fstream>
#include <random>

namespace hunch::test {

TempDir::TempDir() {
  do {
    path_ =
        std::filesystem::temp_directory_path() / ("hunch-test-" + std::to_string(std::random_device()() % 1'000'000));
  } while (!create_directory(path_));
  permissions(path_, std::filesystem::perms::owner_all);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(HUNCH_SOURCE_DIR) / relative;
}

std::optional<std::filesystem::path> shared_data(std::string_view relative) {
  std::filesystem::path path = source_path("../shared/data") / relative;
  if (!std::filesystem::exists(path)) return std::nullopt;
  return path;
}

}  // namespace hunch::test
