#pragma once

#include <functional>
#include <map>

#include "engine/archive.h"
#include "engine/job.h"
#include "engine/limits.h"
#include "engine/prefix_cache.h"
#include "engine/score_cache.h"
#include "hunch/engine.h"

namespace hunch {

// Decides which requests run, within the slots and the memory, and starts each from the longest prefix that is cached.
// The tenant with the fewest running requests goes first, and its requests in order of arrival. When memory fills, it
// evicts cached prefixes, then drops tenants' draft tables, idle ones first, and then pauses the youngest requests of
// the busiest tenants. One request always runs.
class Admission {
 public:
  // Called when a job starts or resumes. The drafters have seen its first `known` tokens before.
  using OnStart = std::function<void(SequenceId id, Job& job, int known)>;

  Admission(const LanguageModel& target, Speculator& speculator, const Limits& limits, Archive* archive)
      : caches_(target, speculator),
        prefixes_(caches_),
        limits_(limits),
        most_cache_bytes_(limits.cache_bytes),
        archive_(archive) {}
  Admission(const Admission&) = delete;

  // Starts as many jobs as fit, and frees memory until the next pass fits too.
  void admit(Jobs& jobs, const OnStart& on_start);
  // Call it when `job.cached` has grown. Copies the sequence to the prefix cache if a checkpoint was planned at that
  // length.
  void take_due_checkpoint(SequenceId id, Job& job);
  // Call it when the job's prompt has all its log-probabilities, which later prompts may then share.
  void keep_scores(const Job& job) { scores_.add(job); }
  // Moves the job's KV cache to the prefix cache.
  void retire(SequenceId id, Job& job);
  void discard(SequenceId id) { caches_.release(id); }
  // For when a stage has lost its KV cache: drops every prefix, and pauses the running jobs, which then prefill their
  // text again.
  void start_over(Jobs& jobs);

  // As Engine::share_memory.
  void share_memory(Jobs& jobs, size_t cache_bytes, bool is_held);

  int latest_prefix() const { return prefixes_.latest_length(); }
  // Leaves EngineStatus::requests empty.
  EngineStatus status() const;

 private:
  Jobs::iterator next_in_turn(Jobs& jobs, const std::set<SequenceId>& considered) const;
  void pause(SequenceId id, Job& job);
  Match best_match(const Jobs& jobs, const Job& job) const;
  Match longest_match(const Jobs& jobs, const Job& job, int most) const;
  bool has_room(const Jobs& jobs, SequenceId id, const Match& match) const;
  bool find_room_for_tables(const Jobs& jobs, const Job& job);
  void start(Jobs& jobs, SequenceId id, Match& match);
  void restore(const Jobs& jobs, SequenceId id, Match& match);
  void plan_checkpoints(Job& job) const;
  bool should_wait_for_prefix(Jobs& jobs, const Job& job, const Match& match) const;
  void keep(SequenceId id, const Job& job);
  // How many checkpoints of the latest request are safe from eviction for its next turn, beside the entry at its end.
  size_t spared_checkpoints() const { return caches_.rewinds() ? 0 : 1; }
  void make_room(Jobs& jobs);
  // Lends what the caches do not need, with the running jobs' demand and so many bytes more.
  void lend_rest(const Jobs& jobs, size_t more = 0) const;

  Caches caches_;
  PrefixCache prefixes_;
  ScoreCache scores_;
  Limits limits_;
  size_t most_cache_bytes_;
  bool is_held_ = false;
  Archive* archive_;  // or null
  uint64_t starts_ = 0;
  std::map<std::string, uint64_t, std::less<>> last_starts_;  // by tenant
  uint64_t pauses_ = 0;
};

}  // namespace hunch
