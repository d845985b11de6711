#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hunch/chat.h"
#include "hunch/engine.h"

// Having a model answer many prompts, for a drafter to learn from. docs/teaching.md has the format and the rules.
namespace hunch {

// The loop rules, applied once to a whole answer.
struct LoopScores {
  size_t covered_600;  // tokens in repeated 16-grams, of the last 600
  size_t covered_256;
  double loop_score_600;  // the same, as shares
  double loop_score_256;
  bool is_loop;
  bool should_abort;
  size_t clean_prefix_len;
  size_t kept_len;  // 0 if the answer is dropped
};

LoopScores score_loops(std::span<const Token> answer);

// Without `turns`, this is one prompt: `messages`, less the assistant's at their end. Otherwise each turn is a prompt
// with an index of its own, asked after `messages` and the model's answers to the turns before.
struct Lesson {
  // For a lesson that is more than roles and texts under the job's settings.
  struct Details {
    Chat chat;  // gives the prompt, while the corpus shows `messages`
    // May change the sampling, the seed and the limits of each request, in the same way every time. May be empty.
    std::function<void(Request& request)> adjust;
  };

  std::vector<Message> messages;
  std::vector<std::string> turns;
  std::string origin;  // for notices, such as "FILE, line N"
  std::string category;
  std::shared_ptr<const Details> details;
};

struct TeachOptions {
  static constexpr int64_t kMaxCount = 10'000'000;
  static constexpr int64_t kDefaultCount = 10'000;
  static constexpr int kMaxShards = 10'000;
  static constexpr int kDefaultContext = 8192;

  std::filesystem::path folder;
  std::optional<int64_t> count;  // prompts of all shards together; default: all lessons', or kDefaultCount without any
  int shard = 0;                 // from 0
  int batch = 64;                // requests at once; changes only the speed

  // A job must be resumed with the same of these, of `engine.context` and of the cache types.
  std::vector<Lesson> lessons;  // none: the model writes its own prompts
  int shards = 1;
  int max_tokens = 1024;
  Sampling sampling{.temperature = 0};
  uint64_t seed = 0;

  // A context of 0 is the model's, up to kDefaultContext. The teacher sets the slots and the prefix cache, and keeps
  // within three quarters of the available memory if there is no budget.
  EngineOptions engine;

  // Throws for a number that is out of range.
  void check() const;
};

// Of one shard, earlier runs included.
struct TeachProgress {
  int64_t total = 0;  // prompts
  int64_t whole = 0;
  int64_t cut = 0;      // back to the start of a loop
  int64_t dropped = 0;  // for a loop
  int64_t skipped = 0;  // could not be asked
  int64_t kept_tokens = 0;
  int64_t looped_tokens = 0;  // that were cut or dropped

  // Of this run alone, unfinished requests included.
  int64_t answer_tokens = 0;
  int64_t written_tokens = 0;  // of the model's own prompts

  int64_t done() const { return whole + cut + dropped + skipped; }
};

// The model's sampling defaults. But if the model states any, and `folder` holds a job, the values that the job began
// with: they outlast a new conversion of the model.
Sampling default_sampling_of_job(const std::filesystem::path& folder, const Model& model);

// Writes or continues one shard of a corpus, which it locks. The process may be killed at any time. Not thread-safe.
class Teacher {
 public:
  // Throws if the folder holds another job, or if the shard is in use. `reporter` hears of skipped prompts.
  Teacher(const Model& model, TeachOptions options, Reporter reporter = {});
  Teacher(Teacher&&) noexcept;
  Teacher& operator=(Teacher&&) noexcept;
  ~Teacher();

  // Fills the batch, runs one pass and writes the finished answers. Returns whether work is left.
  bool step();
  // Sorts the shard by index and syncs it to the disk.
  void save();
  TeachProgress progress() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch
