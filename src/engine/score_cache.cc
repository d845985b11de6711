#include "engine/score_cache.h"

#include <algorithm>

#include "engine/prefix_cache.h"

namespace hunch {
namespace {

// Prompts with n tokens in common share n - 1 log-probabilities, since the first token has none.
int scores_in_common(const Job& job, const CacheScope& scope, int alternatives, std::span<const Token> prompt) {
  const Request& request = job.request();
  if (!job.generation.is_scoring() || !request.reuse_prefix) return 0;
  if (scope != job.scope || alternatives != request.top_logprobs) return 0;
  return std::max(common_length(job.generation.prompt(), prompt) - 1, 0);
}

size_t bytes_of_scores(size_t tokens, int alternatives) {
  constexpr size_t kBytesOfToken = 48;  // its id, its log-probability, and an empty list with its allocation
  return tokens * (kBytesOfToken + alternatives * sizeof(TokenLogProb));
}

}  // namespace

// A job that has finished scoring is left to the cache, since its scope may change as its reply grows.
int shared_scores(const Job& job, const Job& other) {
  if (!other.is_running() || !other.generation.is_scoring()) return 0;
  return scores_in_common(job, other.scope, other.request().top_logprobs, other.generation.prompt());
}

size_t ScoreCache::Entry::bytes() const { return bytes_of_scores(prompt.size(), alternatives); }

void ScoreCache::add(const Job& job) {
  const std::span<const Token> prompt = job.generation.prompt();
  const int alternatives = job.request().top_logprobs;
  if (bytes_of_scores(prompt.size(), alternatives) > kMaxBytes) return;
  entries_.push_front({job.scope, alternatives, {prompt.begin(), prompt.end()}, job.generation.scores()});
  bytes_ += entries_.front().bytes();
  for (; entries_.size() > kMaxEntries || bytes_ > kMaxBytes; entries_.pop_back()) bytes_ -= entries_.back().bytes();
}

void ScoreCache::supply(Job& job, const Jobs& jobs) const {
  if (!job.generation.is_scoring()) return;
  for (const Entry& entry : entries_)
    job.generation.adopt_scores(entry.scores, scores_in_common(job, entry.scope, entry.alternatives, entry.prompt));
  for (const auto& [id, other] : jobs)
    job.generation.adopt_scores(other.generation.scores(), shared_scores(job, other));
}

}  // namespace hunch
