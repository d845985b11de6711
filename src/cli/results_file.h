#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/file.h"

namespace hunch::cli {

// The output of a batch, from which it can resume. Each line is an object that starts with `line`, and then has
// `request_hash` unless it reports an error. Results are appended as they come, and sorted at the end.
class ResultsFile {
 public:
  // `hashes` has that of each line of the batch. Keeps the answers that are there, and drops errors and a line that was
  // cut short. Throws, and changes nothing, if the file has anything else or another process is writing it.
  ResultsFile(const std::filesystem::path& path, std::map<int, std::string> hashes);

  bool has(int line) const { return places_.contains(line); }
  // `text` is a whole line.
  void append(int line, std::string_view text);
  // Rewrites the file, whole or not at all, unless it holds just its results in order.
  void sort();

 private:
  struct Place {
    uint64_t offset;
    uint64_t size;
  };

  void open_locked();
  void index(std::map<int, std::string>& hashes);

  std::filesystem::path path_;
  Descriptor fd_;
  std::map<int, Place> places_;
  uint64_t size_ = 0;
};

}  // namespace hunch::cli
