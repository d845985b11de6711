#include "engine/ring_policy.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "base/arithmetic.h"
#include "base/error.h"
#include "distributed/ring/wire_limits.h"

namespace hunch {
namespace {

// A message between stages holds twice this: as many prompt rows, and as many others.
constexpr int kMaxRingRows = 256;
// Leaves room in a stage's provisional tree for the nodes that have turned stale since the last commit.
constexpr int kMaxPendingNodes = 1024;
// Of the passes that may be in flight, so many are kept for certain tokens.
constexpr int kReservedPasses = 8;
// A step waits this long for an answer. Then it returns, so that its caller can submit or cancel requests.
constexpr double kAnswerWaitMilliseconds = 4;
// More losses without a token would suggest that the requests themselves bring the stages down.
constexpr int kMaxLosses = 8;

}  // namespace

Batch RingPolicy::next_batch(Jobs& jobs) {
  if (in_flight() >= max_in_flight()) return {};
  Batch batch = decoding_batch(jobs);
  limit_jobs(batch, jobs);
  if (const int tokens_left = prefill_tokens_left(jobs); tokens_left > 0)
    add_prefill(batch, jobs, prefill_rows(tokens_left), max_rows());
  if (batch.entries.empty()) {
    if (std::ranges::all_of(jobs, [](const auto& entry) { return entry.second.unsent() == 0; }))
      batch = draft_only_batch(jobs);
  } else if (!batch.has_prefill) {
    batch.overlap = overlap(jobs, static_cast<int>(batch.entries.size()));
  }
  if (!batch.entries.empty() && !batch.has_prefill) batch.overlap.min_probability = min_probability(batch);
  if (max_in_flight() > 1) {
    for (BatchEntry& entry : batch.entries) entry.split_offset = entry.job->epochs + entry.certain;
  }
  return batch;
}

// An accepted draft saves at most a trip, and every draft holds up the passes behind it on the links. To show what
// those take when they are empty, a ring's first decoding pass has no drafts.
double RingPolicy::min_probability(const Batch& batch) {
  constexpr double kMost = 0.9;  // however slow the links seem, drafts this likely are sent
  if (ring_.machines() > 1 && !batch.overlap.idle && !std::exchange(has_decoded_, true)) return 1;
  return std::min(timing_.row_delay() / (speculator_.pass_milliseconds(1) + timing_.empty_delay()), kMost);
}

int RingPolicy::max_rows() const { return ring::kMaxPassRows; }

// A ring that has lost all its stages may go on with this machine alone.
int RingPolicy::max_in_flight() const {
  return ring_.machines() == 1 ? 1 : limits_.windows.depth.value_or(WindowPolicy::kMaxDepth);
}

int RingPolicy::max_jobs_in_a_pass() const { return kMaxRingRows / (1 + speculator_.pins().nodes.value_or(0)); }

// Among how many passes to divide the running jobs. A single pass would leave all machines but one idle, but each
// further pass reads the weights again.
int RingPolicy::decoding_passes_wanted(const Jobs& jobs) const {
  constexpr double kTieBreak = 0.98;  // within 2%, more passes win
  const int running = std::max(count_running(jobs), 1);
  const auto cycle = [&](int passes) {
    const double work = speculator_.pass_milliseconds(ceil_div(running, passes));
    return std::max(timing_.latency(work), passes * timing_.interval(work));
  };
  int best = 1;
  for (int passes = 2; passes <= std::min(running, max_in_flight()); ++passes)
    best = kTieBreak * cycle(passes) < cycle(best) ? passes : best;
  return best;
}

// Jobs that were each sent as soon as they were ready would never share a pass again. So they wait while enough
// decoding passes are in flight, and those that have waited longest go first.
void RingPolicy::limit_jobs(Batch& batch, const Jobs& jobs) const {
  std::vector<BatchEntry>& entries = batch.entries;
  if (ring_.machines() == 1 || entries.empty()) return;
  const int passes = decoding_passes_wanted(jobs);
  const size_t most =
      decoding_passes() >= passes ? 0 : std::min(ceil_div(count_running(jobs), passes), max_jobs_in_a_pass());
  if (entries.size() <= most) return;
  std::ranges::stable_sort(entries, {}, [](const BatchEntry& entry) { return entry.job->answered_at; });
  entries.erase(entries.begin() + static_cast<ptrdiff_t>(most), entries.end());
}

// Filling the ring wastes one chunk's time for each link, which favours small chunks. Each chunk has a fixed overhead,
// which favours large ones. The sum of the two is least at a square root. Returns 0 while the ring is full of prefill.
int RingPolicy::prefill_rows(int tokens_left) const {
  constexpr int kStep = kPrefillRows / 5;
  constexpr double kOverheadRows = 8;  // reading the weights takes about as long as computing so many rows
  if (ring_.machines() == 1) return limits_.prefill_rows;
  const int most = std::min(limits_.prefill_rows, kMaxRingRows);
  if (max_in_flight() == 1) return most;
  const double ideal = std::sqrt(kOverheadRows * tokens_left / (ring_.machines() - 1));
  const int rows = std::min(most, static_cast<int>(std::ceil(ideal / kStep)) * kStep);
  return prefill_passes() < timing_.passes_to_fill(speculator_.pass_milliseconds(rows)) + 1 ? rows : 0;
}

Batch RingPolicy::draft_only_batch(Jobs& jobs) {
  Batch batch;
  const std::optional<IdleTime> idle = is_out_of_drafts_ ? std::nullopt : idle_time(jobs);
  if (!idle) return batch;
  for (auto& [id, job] : jobs) {
    if (job.pending && job.request().speculate && job.pending->size() <= kMaxPendingNodes)
      batch.entries.push_back({id, &job, 0});
  }
  batch.entries.resize(std::min<size_t>(batch.entries.size(), max_jobs_in_a_pass()));
  batch.overlap = overlap(jobs, 1);
  batch.overlap.idle = idle;
  is_out_of_drafts_ = true;  // unless this batch gets some, and so comes back to `push`
  return batch;
}

// Nothing if the ring has no room for a pass of drafts now.
std::optional<IdleTime> RingPolicy::idle_time(const Jobs& jobs) const {
  const double now = speculator_.now();
  const double milliseconds = std::max(next_answer_at() - now, 0.0);
  if (limits_.windows.depth) return IdleTime{milliseconds};
  if (in_flight() >= max_in_flight() - kReservedPasses) return std::nullopt;

  const double plain = speculator_.pass_milliseconds(1);
  if (count_running(jobs) <= 1) {
    // Drafting comes before the pass, so it starts a little before there is room.
    if (now + timing_.interval(plain) / 2 < room_at()) return std::nullopt;
    double restart_probability = 1;
    for (const auto& [id, job] : jobs) {
      if (job.pending) restart_probability = job.pending->restart_probability();
    }
    return IdleTime{milliseconds, restart_probability, timing_.own(1)};
  }
  // If the jobs' own passes can fill the ring, it is idle only until they have spread out.
  constexpr double kMinSparePasses = 0.1;
  const bool is_full = timing_.passes_to_fill(plain) < decoding_passes_wanted(jobs) + kMinSparePasses;
  if (is_full || now < room_at() || milliseconds < timing_.interval(plain)) return std::nullopt;
  return IdleTime{.milliseconds = milliseconds, .blocking_share = timing_.interval(1), .is_shared = true};
}

// A draft that is left out of a pass waits for the job's next one. If that can follow at once, each pass should take
// only its cheap rows, since a small pass is answered sooner. If it is a whole round trip away, a large tree pays.
PassOverlap RingPolicy::overlap(const Jobs& jobs, int roots) const {
  // Passes of unequal length leave machines idle, so where several take turns, drafting must gain more than it seems.
  constexpr double kMarginInTurns = 0.1;
  const double work = speculator_.pass_milliseconds(roots);
  const int passes = decoding_passes_wanted(jobs);
  const double delay = timing_.empty_delay();
  // The slowest machine's idle time for each pass, with `count` passes in flight.
  const auto idle = [&](int count) { return (timing_.latency(work) - count * timing_.interval(work)) / count; };
  if (max_in_flight() <= passes && idle(passes) >= 0) return {1, delay, delay};
  if (count_running(jobs) <= 1) return {timing_.interval(1), std::max(idle(max_in_flight()), 0.0), delay};
  return {timing_.interval(1), std::clamp(idle(passes), 0.0, timing_.interval(work)), delay, kMarginInTurns};
}

void RingPolicy::push(ForwardPass pass) {
  const double work = speculator_.pass_milliseconds(pass.rows);
  const double own = pass.own_milliseconds;
  InFlight sent{.earlier_draft_time = draft_time_,
                .earliest_answer = pass.started_at + own + timing_.latency(work) - timing_.own(work),
                .interval = timing_.interval(work),
                .rows_in_flight = pass.rows};
  for (const InFlight& earlier : passes_) sent.rows_in_flight += earlier.pass.rows;
  sent.room_at =
      std::max(pass.started_at, room_at()) + sent.interval - timing_.own(work) + std::min(own, timing_.own(work));

  int certain = 0;
  for (const PassEntry& entry : pass.entries) certain += entry.certain;
  const double plain = certain > 0 ? speculator_.pass_milliseconds(certain) : 0;
  draft_time_ += pass.started_at - pass.planned_at + timing_.interval(work - plain);

  sent.pass = std::move(pass);
  passes_.push_back(std::move(sent));
  has_just_sent_ = true;
  is_out_of_drafts_ = false;
}

bool RingPolicy::await_answer(double milliseconds) {
  return !passes_.empty() && ring_.await(passes_.front().pass.output, milliseconds);
}

// An answer comes first, since it may make the next pass pointless.
bool RingPolicy::wants_batch() { return !await_answer(0); }

std::optional<ForwardPass> RingPolicy::take_finished() {
  // After sending there may be more to send, so only a step that sent nothing waits.
  const bool has_sent = std::exchange(has_just_sent_, false);
  if (!await_answer(has_sent ? 0 : kAnswerWaitMilliseconds)) return std::nullopt;
  InFlight& oldest = passes_.front();
  if (oldest.is_live()) last_answer_at_ = std::min(next_answer_at(), speculator_.now());
  recent_draft_time_ = draft_time_ - oldest.earlier_draft_time;
  recent_rows_in_flight_ = oldest.rows_in_flight;
  ForwardPass pass = std::move(oldest.pass);
  passes_.pop_front();
  return pass;
}

void RingPolicy::observe(const PassResult& result) {
  timing_.observe(result.trip, result.own_milliseconds, result.head_milliseconds);
  if (std::ranges::all_of(result.entries, &PassEntry::is_decoding))
    timing_.observe_load(recent_rows_in_flight_, result.trip.delay);
  is_out_of_drafts_ = false;
  if (result.logits.count() > 0) losses_ = 0;
}

void RingPolicy::add_waiting(Baseline& baseline, const Jobs& jobs, double milliseconds) const {
  baseline.plain_pass = timing_.latency(baseline.plain_pass);
  if (decoding_passes() == 0) return;
  // A plain pass would queue behind the other jobs' passes too, so all running jobs share the time.
  baseline.plain_pass = std::max(baseline.plain_pass, milliseconds - recent_draft_time_);
  baseline.sharers.clear();
  for (const auto& [id, job] : jobs) {
    if (job.is_running()) baseline.sharers.push_back(id);
  }
}

void RingPolicy::cancel_stale(const Jobs& jobs) {
  // One cancel covers a run of passes in which a sequence is stale.
  std::map<SequenceId, std::pair<WindowId, WindowId>> runs;
  const auto end_run = [&](SequenceId id) {
    if (const auto run = runs.extract(id)) ring_.cancel(id, run.mapped().first, run.mapped().second);
  };
  const auto is_needed = [&](const PassEntry& entry, WindowId pass) {
    const auto found = jobs.find(entry.id);
    if (found == jobs.end()) return false;
    const Job& job = found->second;
    return entry.certain > 0 ? job.in_flight > 0 : job.pending && job.pending->has_nodes_of(pass);
  };
  for (InFlight& sent : passes_) {
    const WindowId pass = sent.pass.id;
    for (PassEntry& entry : sent.pass.entries) {
      if (entry.is_stale) continue;
      entry.is_stale = !is_needed(entry, pass);
      if (entry.is_stale) {
        runs.try_emplace(entry.id, pass, pass).first->second.second = pass;
      } else {
        end_run(entry.id);
      }
    }
  }
  while (!runs.empty()) end_run(runs.begin()->first);
}

// A node's output depends only on its path, so a job that prefills its text again goes on with the very same tokens.
bool RingPolicy::prepare(Jobs& jobs, Admission& admission) {
  if (!is_recovering_ && ring_.is_healthy(jobs.empty())) return true;
  if (!std::exchange(is_recovering_, true)) {
    forget_passes();
    admission.start_over(jobs);
    losses_ = jobs.empty() ? 0 : losses_ + 1;
    if (losses_ > kMaxLosses) {
      losses_ = 0;
      fail(ErrorKind::network, "a stage was lost {} times before the next token", kMaxLosses + 1);
    }
  }
  try {
    is_recovering_ = !ring_.recover();
  } catch (const Error& error) {
    outage_ = error.what();
    if (!jobs.empty()) throw;
  }
  if (is_recovering_) return false;
  outage_.clear();
  forget_passes();  // the ring may have another number of machines now
  return true;
}

void RingPolicy::forget_passes() {
  passes_.clear();
  has_decoded_ = false;
  timing_ = RingTiming(ring_.machines());
}

int RingPolicy::passes_with_certain_tokens(bool is_decoding) const {
  const auto counts = [&](const PassEntry& entry) {
    return !entry.is_stale && entry.is_decoding == is_decoding && entry.certain > 0;
  };
  return static_cast<int>(std::ranges::count_if(
      passes_, [&](const InFlight& sent) { return std::ranges::any_of(sent.pass.entries, counts); }));
}

// A pass cannot overtake the live one before it.
double RingPolicy::next_answer_at() const {
  const auto oldest = std::ranges::find_if(passes_, &InFlight::is_live);
  return oldest == passes_.end() ? 0 : std::max(oldest->earliest_answer, last_answer_at_ + oldest->interval);
}

double RingPolicy::room_at() const {
  const auto newest = std::find_if(passes_.rbegin(), passes_.rend(), std::mem_fn(&InFlight::is_live));
  return newest == passes_.rend() ? 0 : newest->room_at;
}

}  // namespace hunch
