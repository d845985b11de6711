#include "support/files.h"

#include <cstdlib>
#include <fstream>

namespace hunch::test {

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "hunch-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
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
