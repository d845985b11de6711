#pragma once

#include <list>
#include <vector>

#include "engine/job.h"

namespace hunch {

// How many leading log-probabilities of its prompt `job` can take from `other`, once that has computed them.
int shared_scores(const Job& job, const Job& other);

// Keeps the log-probabilities of the latest prompts that asked for them. The KV cache holds no logits, so such a prompt
// can skip only those tokens of a cached prefix whose log-probabilities are known too.
class ScoreCache {
 public:
  static constexpr size_t kMaxEntries = 64;
  static constexpr size_t kMaxBytes = 16 << 20;

  // The job's prompt has just been scored to its end.
  void add(const Job& job);
  // Gives a job that is about to start all that the cache and the running jobs know of its prompt.
  void supply(Job& job, const Jobs& jobs) const;

 private:
  struct Entry {
    CacheScope scope;
    int alternatives;  // as Request::top_logprobs
    std::vector<Token> prompt;
    PromptScores scores;

    size_t bytes() const;
  };

  std::list<Entry> entries_;  // the latest first
  size_t bytes_ = 0;
};

}  // namespace hunch
