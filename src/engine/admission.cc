#include "engine/admission.h"

#include <algorithm>

namespace hunch {
namespace {

constexpr int kMinPrefixTokens = 32;  // a shorter prefix is not worth waiting for, or a checkpoint

// The part of the job's key that may come from a cache. The last token is always computed, for its logits,
// and so is each one whose logits have yet to score the prompt.
std::span<const Token> reusable(const Job& job) {
  const std::span<const Token> text = job.key();
  if (!job.request().reuse_prefix && job.state != Job::State::paused) return {};
  return text.first(job.generation.is_scoring() ? job.generation.scored() : text.size() - 1);
}

int shared_length(const Job& job, const Job& other) {
  if (!other.is_running() || other.scope != job.scope) return 0;
  return common_length(reusable(job), other.key());
}

// The positions that a job will soon add. They include the start of its reply, or jobs would be admitted only to be
// paused.
int demand(const Job& job) {
  constexpr int kReplyReserve = 128;
  return job.uncached() + std::min(job.generation.tokens_left(), kReplyReserve);
}

// A draft model starts from the end of the context, and may prefill the rest in any round.
size_t drafter_demand(SequenceId id, const Job& job, const Caches& caches) {
  return job.request().speculate ? caches.drafter_growth(id, job.generation.context().size()) : 0;
}

struct Load {
  std::vector<SequenceId> running;
  size_t growth = 0;  // the bytes that their demand will add
};

Load load_of(const Jobs& jobs, const Caches& caches) {
  Load load;
  for (const auto& [id, job] : jobs) {
    if (!job.is_running()) continue;
    load.running.push_back(id);
    load.growth += caches.growth(demand(job)) + drafter_demand(id, job, caches);
  }
  return load;
}

}  // namespace

// Agents send several requests at once that start alike. The later ones wait, so that the start is computed once.
bool Admission::should_wait_for_prefix(Jobs& jobs, const Job& job, const Match& match) const {
  for (auto& [id, other] : jobs) {
    const int shared = other.images.checkpoint_within(
        std::min(std::max(shared_length(job, other), shared_scores(job, other)),
                 static_cast<int>(other.generation.context().size()) - (caches_.rewinds() ? 0 : 1)));
    if (other.is_decoding() || shared < match.length + kMinPrefixTokens) continue;
    if (caches_.rewinds()) return true;
    if (shared > other.cached && shared >= other.cached + other.in_flight) other.checkpoints.insert(shared);
    if (other.checkpoints.contains(shared)) return true;
  }
  return false;
}

// The oldest waiting job of the tenant with the fewest slots. Among equals, the tenant that has waited longest for a
// start goes first.
Jobs::iterator Admission::next_in_turn(Jobs& jobs, const std::set<SequenceId>& considered) const {
  struct Tenant {
    int slots = 0;
    std::optional<SequenceId> next;
  };
  std::map<std::string_view, Tenant> tenants;
  for (const auto& [id, job] : jobs) {
    Tenant& tenant = tenants[job.request().tenant];
    const bool has_slot = job.is_running() || considered.contains(id);
    tenant.slots += has_slot ? 1 : 0;
    if (!has_slot && !tenant.next) tenant.next = id;
  }
  std::optional<std::tuple<int, uint64_t, SequenceId>> best;
  for (const auto& [name, tenant] : tenants) {
    if (!tenant.next) continue;
    const auto last = last_starts_.find(name);
    const std::tuple turn(tenant.slots, last == last_starts_.end() ? 0 : last->second, *tenant.next);
    if (!best || turn < *best) best = turn;
  }
  return best ? jobs.find(std::get<2>(*best)) : jobs.end();
}

void Admission::admit(Jobs& jobs, const OnStart& on_start) {
  if (is_held_) return;
  int slots = count_running(jobs);
  std::set<SequenceId> considered;  // one that waits for a prefix keeps its slot, or it might starve
  // Starting more jobs than the next pass can prefill would only hold memory, and miss prefixes that are still to come.
  int started_rows = 0;
  while (slots < std::min<int>(limits_.slots, std::ssize(jobs)) && started_rows < limits_.prefill_rows) {
    auto& [id, job] = *next_in_turn(jobs, considered);
    considered.insert(id);
    scores_.supply(job, jobs);
    Match match = best_match(jobs, job);
    const bool is_alone = slots++ == 0;
    if (should_wait_for_prefix(jobs, job, match)) continue;
    if (!is_alone && !has_room(jobs, id, match)) break;
    const bool is_resumed = job.state == Job::State::paused;
    start(jobs, id, match);
    job.may_add_tables = find_room_for_tables(jobs, job);
    on_start(id, job, is_resumed ? job.cached + job.uncached() : match.was_drafted ? match.length : 0);
    started_rows += job.uncached();
  }
  if (started_rows > 0)
    prefixes_.shrink_to(limits_.prefix_bytes, spared_checkpoints());  // an oversized entry was kept only for these jobs
  make_room(jobs);
  lend_rest(jobs);
}

Match Admission::best_match(const Jobs& jobs, const Job& job) const {
  Match best = longest_match(jobs, job, static_cast<int>(reusable(job).size()));
  while (job.images.proven(best.length) < best.length) best = longest_match(jobs, job, job.images.proven(best.length));
  return best;
}

Match Admission::longest_match(const Jobs& jobs, const Job& job, int most) const {
  Match best = prefixes_.find(job.scope, reusable(job).first(most));
  for (const auto& [id, other] : jobs) {
    const int length = std::min({shared_length(job, other), other.cached, most});
    const bool is_whole = length == other.cached && other.in_flight == 0;
    if (length > best.length && (caches_.rewinds() || is_whole)) best = {id, length, other.request().speculate};
  }
  return best;
}

// Whether every running job and this one could meet their demand, were all prefixes and draft tables dropped.
bool Admission::has_room(const Jobs& jobs, SequenceId id, const Match& match) const {
  const Job& job = jobs.at(id);
  const size_t drafters = std::max(job.drafter_bytes, drafter_demand(id, job, caches_));
  Load load = load_of(jobs, caches_);
  const auto fits = [&](size_t held, int positions) {
    return held + load.growth + drafters + caches_.growth(positions) <= caches_.limit(limits_.cache_bytes);
  };
  if (fits(caches_.bytes(), demand(job)) || fits(caches_.bytes(load.running), demand(job))) return true;
  load.running.push_back(match.sequence);
  return match.length > 0 && fits(caches_.bytes(load.running), demand(job) - match.length);
}

// Draft tables only add speed, so a tenant gets its own only from memory that no running job will need.
bool Admission::find_room_for_tables(const Jobs& jobs, const Job& job) {
  if (caches_.new_table_bytes(job.request().tenant) == 0) return true;
  const Load load = load_of(jobs, caches_);
  const size_t needed = caches_.bytes(load.running) + load.growth;
  const auto fits = [&] {
    const size_t tables = caches_.bytes() - caches_.bytes(prefixes_.with(load.running));
    const size_t wanted = caches_.new_table_bytes(job.request().tenant);
    return wanted == 0 || needed + tables + wanted <= caches_.limit(limits_.cache_bytes);
  };
  while (!fits()) {
    if (!caches_.drop_idle_table()) return false;
  }
  return true;
}

// A prefix on disk that is longer than the match replaces it.
void Admission::restore(const Jobs& jobs, SequenceId id, Match& match) {
  const Job& job = jobs.at(id);
  bool has_evicted = false;
  const auto evict_for = [&](int positions) {
    const size_t limit = caches_.limit(limits_.cache_bytes), growth = caches_.growth(positions);
    for (; prefixes_.size() > 0 && caches_.bytes() + growth > limit; has_evicted = true)
      prefixes_.evict(caches_.bytes() + growth - limit);
    lend_rest(jobs, growth);
  };
  int restored = archive_->restore(id, job.scope, reusable(job), match.sequence, match.length, evict_for);
  if (const int proven = job.images.proven(restored); proven < restored) {
    restored = caches_.rewinds() ? proven : 0;
    restored > 0 ? caches_.truncate(id, restored) : caches_.release(id);
  }
  if (restored > 0) {
    match = {id, restored};
  } else if (has_evicted) {
    match = best_match(jobs, job);
  }
}

void Admission::start(Jobs& jobs, SequenceId id, Match& match) {
  Job& job = jobs.at(id);
  constexpr size_t kMaxTenants = 4096;
  if (last_starts_.size() == kMaxTenants) last_starts_.clear();
  last_starts_[job.request().tenant] = ++starts_;
  const bool is_new = job.state == Job::State::waiting;
  if (is_new) job.generation.start();
  if (archive_ != nullptr) restore(jobs, id, match);
  if (match.length > 0 && match.sequence != id) caches_.fork(match.sequence, id, match.length);
  job.cached = match.length;
  if (is_new) job.generation.timings().cache_n = match.length;
  job.state = Job::State::running;
  if (caches_.rewinds()) return;
  if (match.length > 0) prefixes_.refresh(match.sequence);
  plan_checkpoints(job);
  take_due_checkpoint(id, job);
}

// For a model that cannot rewind: plans checkpoints where later prompts are likely to diverge from this one.
void Admission::plan_checkpoints(Job& job) const {
  // A chat's next turn repeats the whole prompt but for the tokens that open the reply, which templates rewrite to drop
  // the thinking.
  constexpr int kReplyOpening = 8;
  // Regular checkpoints bound the prefill after an edit of the prompt, for at most a third more memory.
  const int spacing = std::max(4096, 3 * caches_.checkpoint_positions());
  job.checkpoints.clear();
  if (!job.request().reuse_prefix || job.generation.has_begun()) return;
  const auto plan = [&](int length) {
    length = job.images.checkpoint_within(length);
    if (length > 0 && length >= job.cached) job.checkpoints.insert(length);
  };
  // Another question about the same pictures diverges after them.
  if (job.images.end() > job.cached) plan(std::min(job.images.end(), job.generation.prompt_size() - 1));
  const int last = job.generation.prompt_size() - kReplyOpening;
  if (last < kMinPrefixTokens) return;
  if (last > job.images.end()) plan(std::max(last, job.cached));
  // Two prompts have diverged here, as after a shared system message, so a third may too.
  const int divergence = prefixes_.longest_common(job.scope, reusable(job));
  if (divergence >= job.cached + kMinPrefixTokens && divergence + kMinPrefixTokens <= last) plan(divergence);
  for (int length = job.cached + spacing; length + spacing / 2 <= last; length += spacing) plan(length);
}

void Admission::keep(SequenceId id, const Job& job) {
  prefixes_.add(id, job.scope, job.key().first(job.cached), job.request().speculate);
  if (archive_ != nullptr) archive_->keep(id, job.scope, job.key().first(job.cached));
}

void Admission::take_due_checkpoint(SequenceId id, Job& job) {
  if (job.checkpoints.erase(job.cached) == 0) return;
  keep(id, job);
  prefixes_.shrink_to(limits_.prefix_bytes, 1);
}

void Admission::make_room(Jobs& jobs) {
  while (true) {
    size_t needed = caches_.bytes();
    for (const auto& [id, job] : jobs) {
      if (!job.is_running()) continue;
      const int rows = std::min(job.uncached(), limits_.prefill_rows + job.images.largest_joint_tile());
      needed += caches_.growth(rows - 1) + drafter_demand(id, job, caches_);
    }
    const size_t limit = caches_.limit(limits_.cache_bytes);
    if (needed <= limit) return;
    if (prefixes_.size() > 0) {
      prefixes_.evict(needed - limit);
      continue;
    }
    if ((archive_ != nullptr && archive_->drop_oldest_copy()) || caches_.drop_any_table()) continue;
    if (count_running(jobs) <= 1) return;
    std::map<std::string_view, int> running;
    std::pair<int, SequenceId> victim;
    for (const auto& [id, job] : jobs) {
      if (job.is_running()) victim = std::max(victim, {++running[job.request().tenant], id});
    }
    pause(victim.second, jobs.at(victim.second));
  }
}

void Admission::pause(SequenceId id, Job& job) {
  job.drafter_bytes = caches_.drafter_bytes(id);
  retire(id, job);
  job.state = Job::State::paused;
  ++pauses_;
}

void Admission::share_memory(Jobs& jobs, size_t cache_bytes, bool is_held) {
  limits_.cache_bytes = is_held ? 0 : std::min(cache_bytes, most_cache_bytes_);
  is_held_ = is_held;
  for (auto& [id, job] : jobs) {
    if (is_held && job.is_running()) pause(id, job);
  }
  make_room(jobs);
  lend_rest(jobs);
}

void Admission::lend_rest(const Jobs& jobs, size_t more) const {
  if (!limits_.lend) return;
  const size_t needed = caches_.bytes() + load_of(jobs, caches_).growth + more;
  limits_.lend(limits_.cache_bytes - std::min(needed, limits_.cache_bytes));
}

void Admission::retire(SequenceId id, Job& job) {
  if (!job.is_running()) return;
  if (caches_.rewinds() || job.in_flight == 0) keep(id, job);
  caches_.release(id);  // which also frees the drafts past the end of the reply
  job.cached = job.in_flight = 0;
  job.pending.reset();
  prefixes_.shrink_to(limits_.prefix_bytes, 1 + spared_checkpoints());
}

void Admission::start_over(Jobs& jobs) {
  for (auto& [id, job] : jobs) {
    if (!job.is_running()) continue;
    retire(id, job);
    job.state = Job::State::paused;
  }
  prefixes_.clear();
}

EngineStatus Admission::status() const {
  return {.cache_bytes = caches_.bytes(),
          .prefixes = static_cast<int>(prefixes_.size()),
          .evictions = prefixes_.evictions(),
          .pauses = pauses_};
}

}  // namespace hunch
