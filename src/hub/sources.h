#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/local_model.h"
#include "hunch/hub.h"

namespace hunch::hub {

// The files that a conversion reads, or would read if they were there.
class Sources {
 public:
  // Which files count depends on the kind of tokenizer. Parsing tokenizer.json to learn that would delay every start,
  // so callers try both.
  Sources(const Recipe& recipe, bool with_sentencepiece);

  bool has_weights() const;
  bool is_older_than(const std::filesystem::path& file) const;
  // Changes whenever one of them is written, even with its time put back, at the cost of a stat for each.
  std::string state() const;
  // Changes with their bytes alone. Reads all of them, but for downloads, whose hashes are known.
  std::string contents(const HubOptions& options) const;
  // Restores the weights that are damaged, where a hash or checksums can tell.
  void verify(const HubOptions& options, const Reporter& reporter) const;

 private:
  void add(const LocalModel& model, bool with_sentencepiece);

  std::vector<std::filesystem::path> weights_;
  std::vector<std::filesystem::path> others_;
};

}  // namespace hunch::hub
