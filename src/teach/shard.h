#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "hunch/teach.h"

namespace hunch::teach {

// What became of one prompt. Without `ids` it stays out of the corpus: as dropped if it has looped tokens, and else
// as skipped.
struct Outcome {
  int64_t index = 0;
  std::string category;
  std::vector<Message> messages;  // the answer last
  std::string finish_reason;
  int64_t looped_tokens = 0;
  std::vector<Token> prompt_ids;
  std::vector<Token> ids;
};

// All that decides the answers, by the names that a user is told when one differs.
using JobSettings = std::map<std::string, std::string>;

// That setting of the job in `folder`. Empty if there is none.
std::string recorded_setting(const std::filesystem::path& folder, const std::string& name);

// One shard of a corpus folder. Each outcome is one appended line, in the corpus file or in a hidden list of what was
// left out. These lines are the only record of progress, so there is no second one for a kill to put out of step.
class Shard {
 public:
  // Locks the shard, and cuts off a torn last line. Throws if it is in use, or if anything in the folder belongs to
  // another job.
  Shard(const std::filesystem::path& folder, int shard, int shards, JobSettings settings);

  bool has(int64_t index) const { return index < is_done_.size() && is_done_[index]; }
  // Requires that the shard does not have it.
  void add(const Outcome& outcome);
  // Sorts the corpus file by index, which makes its bytes independent of the batch, and syncs.
  void save();
  // Only the counts of outcomes and of their tokens are set.
  const TeachProgress& tally() const { return tally_; }

 private:
  struct Log {
    std::filesystem::path path;
    Descriptor fd{-1};  // opened by the first line, since `datasets` cannot read an empty file
    uint64_t size = 0;

    void append(std::string_view line);
    void sync() const;
  };
  struct Place {
    int64_t index;
    uint64_t offset;
    uint64_t size;
  };

  void recover(Log& log);
  void count(int64_t index, int64_t kept_tokens, int64_t looped_tokens);
  void sort();

  Descriptor lock_;
  Log corpus_;
  Log left_out_;
  std::vector<Place> places_;  // of the corpus file's lines, in its order
  std::vector<bool> is_done_;
  TeachProgress tally_;
};

}  // namespace hunch::teach
