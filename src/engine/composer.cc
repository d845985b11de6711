#include "engine/composer.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace hunch {
namespace {

// A message between stages holds twice this: as many prompt rows, and as many others.
constexpr int kMaxRingRows = 256;
// Leaves a stage's provisional tree room for the nodes that have turned stale since the last commit.
constexpr int kMaxEpochNodes = 1024;
// Guesses leave these places in the ring to tokens that are certain.
constexpr int kReservedFlights = 8;

}  // namespace

int Composer::depth() const {
  return flights_.machines() == 1 ? 1 : limits_.windows.depth.value_or(WindowPolicy::kMaxDepth);
}

int Composer::most_jobs() const { return kMaxRingRows / (1 + speculator_.pins().nodes.value_or(0)); }

// Jobs that all shared one pass would leave all machines but one idle, and each further pass reads the weights again.
int Composer::passes_to_share(const Jobs& jobs) const {
  constexpr double kWorthIt = 0.98;
  const Pace& pace = flights_.pace();
  const int running = std::max(count_running(jobs), 1);
  const auto cycle = [&](int passes) {
    const double work = speculator_.pass_milliseconds(ceil_div(running, passes));
    return std::max(pace.latency(work), passes * pace.slot(work));
  };
  int best = 1;
  for (int passes = 2; passes <= std::min(running, depth()); ++passes)
    best = kWorthIt * cycle(passes) < cycle(best) ? passes : best;
  return best;
}

// Jobs that come back one by one would never join again, so they wait while the ring has its number of passes.
void Composer::limit_jobs(std::vector<Part>& parts, const Jobs& jobs) const {
  if (flights_.machines() == 1 || parts.empty()) return;
  const int passes = passes_to_share(jobs);
  const size_t most = flights_.decoding() >= passes ? 0 : std::min(ceil_div(count_running(jobs), passes), most_jobs());
  if (parts.size() <= most) return;
  std::ranges::stable_sort(parts, {}, [](const Part& part) { return part.job->answered_at; });
  parts.erase(parts.begin() + static_cast<ptrdiff_t>(most), parts.end());
}

// The machines overlap on all of a prompt but one chunk for each link, and every chunk has an overhead. The sum of the
// two losses is least at a square root.
int Composer::prefill_rows(int unsent) const {
  constexpr int kStep = kPrefillRows / 5;
  constexpr double kOverheadRows = 8;
  if (flights_.machines() == 1) return limits_.prefill_rows;
  const int most = std::min(limits_.prefill_rows, kMaxRingRows);
  if (depth() == 1) return most;
  const double ideal = std::sqrt(kOverheadRows * unsent / (flights_.machines() - 1));
  const int rows = std::min(most, static_cast<int>(std::ceil(ideal / kStep)) * kStep);
  return flights_.reading() < flights_.pace().lanes(speculator_.pass_milliseconds(rows)) + 1 ? rows : 0;
}

// Tenants get equal parts, and what one does not need goes to the others. Of a tenant's part, its oldest prompt gets
// half, so that it cannot starve. The rest goes to the shortest first, so that a question does not wait for a book.
std::map<SequenceId, int> Composer::share_prefill(const Jobs& jobs) const {
  struct Tenant {
    std::vector<std::pair<int, SequenceId>> readers;  // with the tokens that they have left
    int64_t tokens = 0;
  };
  std::map<std::string_view, Tenant> by_name;
  int unsent = 0;
  for (const auto& [id, job] : jobs) {
    if (job.sendable() == 0 || job.is_decoding()) continue;
    Tenant& tenant = by_name[job.request().tenant];
    tenant.readers.emplace_back(job.sendable(), id);
    tenant.tokens += job.sendable();
    unsent = std::min(unsent + job.unsent(), 1 << 24);
  }
  std::vector<Tenant> tenants;
  tenants.reserve(by_name.size());
  for (auto& [name, tenant] : by_name) tenants.push_back(std::move(tenant));
  std::ranges::stable_sort(tenants, {}, &Tenant::tokens);

  int spare = tenants.empty() ? 0 : prefill_rows(unsent);
  std::map<SequenceId, int> shares;
  for (int index = 0; index < tenants.size() && spare > 0; ++index) {
    auto& [readers, tokens] = tenants[index];
    int rows = static_cast<int>(std::min<int64_t>(tokens, ceil_div(spare, static_cast<int>(tenants.size()) - index)));
    spare -= rows;
    rows -= shares[readers[0].second] = std::min(readers[0].first, (rows + 1) / 2);
    std::sort(readers.begin(), readers.end());
    for (const auto& [left, id] : readers) {
      const int more = std::min(left - shares[id], rows);
      shares[id] += more;
      rows -= more;
    }
  }
  return shares;
}

std::vector<Part> Composer::next_pass(Jobs& jobs) {
  if (flights_.size() >= depth()) return {};
  std::vector<Part> parts;
  for (auto& [id, job] : jobs) {
    if (job.unsent() > 0 && job.is_decoding()) parts.push_back({id, &job, 1});
  }
  limit_jobs(parts, jobs);
  const std::map<SequenceId, int> prefill = share_prefill(jobs);
  for (const auto& [id, rows] : prefill) {
    if (rows > 0) parts.push_back({id, &jobs.at(id), rows});
  }
  if (parts.empty()) {
    const bool is_all_sent = std::ranges::all_of(jobs, [](const auto& entry) { return entry.second.unsent() == 0; });
    return is_all_sent ? follow_up(jobs) : parts;
  }
  wake();
  // A pass with a prompt is bound by arithmetic, so it has no cheap rows.
  if (prefill.empty()) draft(parts, outlook(jobs, static_cast<int>(parts.size())));
  return parts;
}

// Nothing if the ring has no room for further guesses now.
std::optional<Gap> Composer::gap(const Jobs& jobs) const {
  const double now = speculator_.now();
  const double milliseconds = std::max(flights_.next_due() - now, 0.0);
  if (limits_.windows.depth) return Gap{milliseconds};
  if (flights_.size() >= depth() - kReservedFlights) return std::nullopt;

  const Pace& pace = flights_.pace();
  const double bare = speculator_.pass_milliseconds(1);
  if (count_running(jobs) <= 1) {
    // Drafting comes before the pass, so it starts a little before there is room.
    if (now + pace.slot(bare) / 2 < flights_.room_at()) return std::nullopt;
    double stake = 1;
    for (const auto& [id, job] : jobs) stake = job.epoch ? job.epoch->chance_to_end() : stake;
    return Gap{milliseconds, stake, pace.own(1)};
  }
  // In a ring that the requests fill, a gap lasts only until their passes have spread out.
  constexpr double kLeastSpareLanes = 0.1;
  const bool is_full = pace.lanes(bare) < passes_to_share(jobs) + kLeastSpareLanes;
  if (is_full || now < flights_.room_at() || milliseconds < pace.slot(bare)) return std::nullopt;
  return Gap{.milliseconds = milliseconds, .share = pace.slot(1), .is_shared = true};
}

std::vector<Part> Composer::follow_up(Jobs& jobs) {
  const std::optional<Gap> room = is_dry_ ? std::nullopt : gap(jobs);
  if (!room) return {};
  std::vector<Part> parts;
  for (auto& [id, job] : jobs) {
    if (job.epoch && job.request().speculate && job.epoch->size() <= kMaxEpochNodes) parts.push_back({id, &job, 0});
  }
  parts.resize(std::min<size_t>(parts.size(), most_jobs()));
  Outlook ahead = outlook(jobs, 1);
  ahead.gap = room;
  is_dry_ = !draft(parts, ahead);
  return is_dry_ ? std::vector<Part>() : parts;
}

// A guess that misses a pass waits for the job's next one. Where further windows can follow at once, each takes only
// the rows that are cheap, since a small one is answered sooner. Otherwise it is a whole trip away, and a large tree
// pays.
Outlook Composer::outlook(const Jobs& jobs, int roots) const {
  // Passes of unequal length leave machines idle, so where several take turns, drafting must gain more than it seems.
  constexpr double kMarginInTurns = 0.1;
  const Pace& pace = flights_.pace();
  const double work = speculator_.pass_milliseconds(roots);
  const int passes = passes_to_share(jobs);
  const auto idle = [&](int in_flight) { return (pace.latency(work) - in_flight * pace.slot(work)) / in_flight; };
  if (depth() <= passes && idle(passes) >= 0) return {1, pace.delay(), pace.delay()};
  if (count_running(jobs) <= 1) return {pace.slot(1), std::max(idle(depth()), 0.0), pace.delay()};
  return {pace.slot(1), std::clamp(idle(passes), 0.0, pace.slot(work)), pace.delay(), kMarginInTurns};
}

DraftRequest Composer::request_for(const Part& part) const {
  const Generation& generation = part.job->generation;
  const WindowPolicy& policy = limits_.windows;
  const int64_t epoch = depth() > 1 ? part.job->epochs + part.certain : 0;
  return {part.id,
          generation.context(),
          generation.tokens_left() - 1,
          generation.request().sampling.temperature,
          generation.seed(),
          generation.constraint(),
          [&table = table_](std::string_view text) { return table.leading_token(text); },
          split(policy.width, policy.split_probability, generation.timings().predicted_n + epoch)};
}

// Returns whether any part got a draft.
bool Composer::draft(std::vector<Part>& parts, const Outlook& outlook) {
  std::vector<DraftRequest> requests;
  std::vector<Part*> drafting;
  int positions = 0;
  int longest = 0;
  for (Part& part : parts) {
    positions += part.job->cached;
    longest = std::max(longest, part.job->cached);
    if (!part.job->request().speculate) continue;
    requests.push_back(request_for(part));
    drafting.push_back(&part);
  }
  std::vector<Draft> drafts =
      speculator_.draft(requests, static_cast<int>(parts.size() - requests.size()), positions - longest, outlook);
  for (size_t i = 0; i < drafts.size(); ++i) drafting[i]->draft = std::move(drafts[i]);
  return !drafts.empty();
}

}  // namespace hunch
