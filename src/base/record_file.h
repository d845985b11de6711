#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace hunch {

// Named lists of 32-bit words.
using Records = std::map<std::string, std::vector<int32_t>, std::less<>>;

// A file of records: the line "hunch KIND VERSION", then for each record the length of its name, the name, the number
// of words and the words, then a 64-bit checksum of all that. Numbers are little-endian.
struct RecordFormat {
  static constexpr size_t kMaxBytes = 1 << 30;

  std::string_view kind;
  int version;
  OutputFile::Readers readers = OutputFile::Readers::owner;

  // Throws for a file that is missing, damaged, or of another kind or version.
  Records read(const std::filesystem::path& path) const;
  // Replaces the file at once, so with several writers one of them wins whole.
  void write(const std::filesystem::path& path, const Records& records) const;
};

}  // namespace hunch
