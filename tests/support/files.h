#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "hunch/error.h"

namespace hunch::test {

// A fresh folder that is removed with its contents.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

void write_file(const std::filesystem::path& path, std::string_view bytes);

// A file of the project, such as "tests/data/trees.json".
std::filesystem::path source_path(std::string_view relative);

// A public test file under ../shared/data, or nothing when it is absent; the test then skips.
std::optional<std::filesystem::path> shared_data(std::string_view relative);

// Matches a callable that throws hunch::Error with `part` in its message.
inline auto FailsWith(const std::string& part) { return testing::ThrowsMessage<Error>(testing::HasSubstr(part)); }

}  // namespace hunch::test
