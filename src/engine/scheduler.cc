#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/draft_report.h"
#include "engine/restyle.h"

namespace hunch {
namespace {

// Indexing delays the reply, so a prediction counts only as far as the reply could follow it.
std::string_view useful_part(std::string_view prediction, int reply_tokens) {
  constexpr size_t kAlways = 16 << 10;
  constexpr size_t kBytesAToken = 16;
  constexpr size_t kAtMost = 256 << 10;
  return prediction.substr(0, std::min(kAlways + kBytesAToken * reply_tokens, kAtMost));
}

}  // namespace

Scheduler::Scheduler(LanguageModel target, TokenTable table, Speculator speculator, const Limits& limits)
    : target_(std::move(target)),
      table_(std::move(table)),
      speculator_(std::move(speculator)),
      limits_(limits),
      admission_(*target_.layers, speculator_, limits) {}

SequenceId Scheduler::submit(Request request) {  // NOLINT(performance-unnecessary-value-param): it is moved
  if (jobs_.size() == kMaxRequests)
    fail(ErrorKind::invalid_argument, "an engine runs at most {} requests at once", kMaxRequests);
  const SequenceId id = next_id_++;
  request.speculate = request.speculate && !speculator_.drafters().empty();
  Job& job = jobs_.try_emplace(id, std::move(request), table_, limits_.context).first->second;

  Timings& timings = job.generation.timings();
  const bool speculates = job.request().speculate;
  const size_t drafters = speculator_.drafters().size() + (job.generation.constraint() ? 1 : 0);
  for (size_t drafter = 0; speculates && drafter < drafters; ++drafter)
    timings.drafters.push_back({std::string(speculator_.name_of(drafter)), 0, 0});
  timings.speculation_off = speculates ? "the reply was too short" : "speculation is turned off";
  if (job.generation.is_finished()) deliver();
  return id;
}

void Scheduler::brief_drafters(SequenceId id, const Job& job, size_t known) {
  if (!job.request().speculate) return;
  const std::span<const Token> prompt = job.generation.context();
  const std::string_view prediction = useful_part(job.request().prediction, job.generation.tokens_left());
  const auto restyled = [&](std::string_view text) {
    std::vector<Token> tokens;
    for (const std::string& version : restyle(text)) {
      const std::vector<Token> encoded = table_.encode(version);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
    }
    return tokens;
  };
  std::string prompt_text;
  for (const Token token : prompt) prompt_text += table_.piece(token);
  speculator_.begin(id, {prompt, known, restyled(prompt_text), table_.encode(prediction), restyled(prediction),
                         job.request().tenant});
}

bool Scheduler::step() {
  if (is_delivering_) fail(ErrorKind::invalid_argument, "the engine cannot be stepped from its own callback");
  if (jobs_.empty()) return false;
  try {
    admission_.arrange(jobs_, [this](SequenceId id, Job& job, int known) { brief_drafters(id, job, known); });
    const double start = speculator_.now();
    std::vector<Part> parts = plan();
    const Rows logits = run(parts);
    int row = 0;
    for (Part& part : parts) {
      Job& job = *part.job;
      job.cached += part.certain;
      Timings& timings = job.generation.timings();  // what a pause makes it read again does not count
      timings.prompt_n =
          std::max(timings.prompt_n, std::min(job.cached, job.generation.prompt_size()) - timings.cache_n);
      if (!part.draft) continue;
      accept(part, *part.draft, logits, row);
      row += part.draft->tree.size();
    }
    account(parts, speculator_.now() - start);
    ++passes_;
  } catch (...) {
    abandon_all();
    throw;
  }
  deliver();
  return !jobs_.empty();
}

// The oldest prompt gets half of the rows, so that it cannot starve. The rest go to the shortest first, so that a
// question does not wait for a book.
std::map<SequenceId, int> Scheduler::share_prefill() const {
  std::vector<std::pair<int, SequenceId>> readers;  // with the tokens that they have left
  for (const auto& [id, job] : jobs_) {
    if (job.is_running() && !job.is_decoding()) readers.emplace_back(job.uncached(), id);
  }
  if (readers.empty()) return {};
  std::map<SequenceId, int> shares = {{readers[0].second, std::min(readers[0].first, (limits_.prefill_rows + 1) / 2)}};
  int rows = limits_.prefill_rows - shares.begin()->second;
  std::sort(readers.begin(), readers.end());
  for (const auto& [left, id] : readers) {
    const int more = std::min(left - shares[id], rows);
    shares[id] += more;
    rows -= more;
  }
  return shares;
}

std::vector<Scheduler::Part> Scheduler::plan() {
  std::vector<Part> parts;
  const std::map<SequenceId, int> prefill = share_prefill();
  for (auto& [id, job] : jobs_) {
    const int certain = !job.is_running() ? 0 : job.is_decoding() ? 1 : prefill.at(id);
    if (certain == 0) continue;
    parts.push_back(
        {id, &job, certain,
         certain == job.uncached() ? std::optional(Draft{DraftTree(job.generation.context().back())}) : std::nullopt,
         job.is_decoding()});
  }
  if (!prefill.empty()) return parts;  // such a pass is bound by arithmetic, so it has no cheap rows

  std::vector<DraftRequest> requests;
  std::vector<Part*> drafting;
  int positions = 0;
  int longest = 0;
  for (Part& part : parts) {
    positions += part.job->cached;
    longest = std::max(longest, part.job->cached);
    const Generation& generation = part.job->generation;
    if (!generation.request().speculate) continue;
    requests.push_back({part.id, generation.context(), generation.tokens_left() - 1,
                        generation.request().sampling.temperature, generation.seed(), generation.constraint(),
                        [this](std::string_view text) { return table_.leading_token(text); }});
    drafting.push_back(&part);
  }
  std::vector<Draft> drafts =
      speculator_.draft(requests, static_cast<int>(parts.size() - requests.size()), positions - longest);
  for (size_t i = 0; i < drafts.size(); ++i) drafting[i]->draft = std::move(drafts[i]);
  return parts;
}

Rows Scheduler::run(std::vector<Part>& parts) {
  std::vector<std::vector<Node>> nodes(parts.size());
  std::vector<Segment> segments;
  std::vector<Token> tokens;
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].first_node = next_node_;
    const Part& part = parts[i];
    const std::optional<Draft>& draft = part.draft;
    const NodeId first = part.first_node;
    const NodeId root = part.root();
    for (NodeId node = first; node <= root; ++node) {
      nodes[i].push_back({node, node == first ? kTip : node - 1, draft && node == root});
      tokens.push_back(part.job->generation.context()[part.job->cached + (node - first)]);
    }
    for (int node = 1; draft && node < draft->tree.size(); ++node) {
      nodes[i].push_back({root + node, root + draft->tree[node].parent, true});
      tokens.push_back(draft->tree[node].token);
    }
    segments.push_back({part.id, nodes[i], part.certain});
    next_node_ = nodes[i].back().id + 1;
  }
  const int rows = static_cast<int>(tokens.size());
  const size_t fresh_pages = target_.layers->cache_use().fresh_pages;
  const double start = speculator_.now();
  Rows logits = target_.logits(segments, std::move(tokens));
  const double milliseconds = speculator_.now() - start;
  if (std::ranges::none_of(parts, &Part::is_drafted)) {
    if (!parts[0].is_decoding) speculator_.observe_prefill(rows, milliseconds);
  } else if (target_.layers->cache_use().fresh_pages > fresh_pages) {
    speculator_.observe_stall(rows, milliseconds);
  } else {
    speculator_.observe_pass(rows, static_cast<int>(parts.size()), milliseconds);
  }
  return logits;
}

void Scheduler::accept(Part& part, const Draft& draft, const Rows& logits, int first_row) {
  Generation& generation = part.job->generation;
  const std::vector<int> path =
      follow(draft.tree, [&](int node) { return generation.advance(logits.row(first_row + node)); });
  if (generation.has_failed()) return;
  const int accepted = static_cast<int>(path.size()) - 1;
  target_.layers->commit(part.id, part.root() + path.back());
  part.job->cached += accepted;
  part.tokens_gained = accepted + 1;
  if (generation.request().speculate) {
    const size_t width = logits.width;
    speculator_.commit(part.id, generation.context(), draft, path,
                       std::span(logits.data).subspan(first_row * width, draft.tree.size() * width));
  }
  ++generation.timings().passes;
  if (part.is_drafted()) report_draft(draft, path, speculator_, generation);
}

void Scheduler::account(const std::vector<Part>& parts, double milliseconds) {
  const bool has_drafts = std::ranges::any_of(parts, &Part::is_drafted);
  const int roots = static_cast<int>(parts.size());
  const auto plain_milliseconds = [&](const Part& part) {
    return has_drafts ? part.tokens_gained * speculator_.latest_pass_with(roots) : milliseconds;
  };
  double plain_step = 0;
  for (const Part& part : parts) plain_step += plain_milliseconds(part) / roots;
  for (const Part& part : parts) {
    speculator_.account(part.id, milliseconds / roots, plain_step / roots);
    Timings& timings = part.job->generation.timings();
    if (part.is_decoding) part.job->plain_milliseconds += plain_milliseconds(part);
    if (timings.draft_n > 0)
      timings.estimated_speedup = part.job->plain_milliseconds / std::max(timings.predicted_ms, 1e-6);
  }
}

// Callbacks run here, when every cache is consistent, so they may submit, cancel or throw.
void Scheduler::deliver() {
  if (std::exchange(is_delivering_, true)) return;
  try {
    for (auto& [id, job] : jobs_) job.generation.stream();
    // A callback may cancel any request, so search afresh each time.
    const auto is_finished = [](const auto& entry) { return entry.second.generation.is_finished(); };
    for (auto entry = jobs_.begin(); (entry = std::find_if(jobs_.begin(), jobs_.end(), is_finished)) != jobs_.end();) {
      auto& [id, job] = *entry;
      job.generation.stream();
      admission_.retire(id, job);
      replies_[id] = job.generation.take_reply();
      jobs_.erase(entry);
    }
  } catch (...) {
    is_delivering_ = false;
    abandon_all();
    throw;
  }
  is_delivering_ = false;
}

void Scheduler::cancel(SequenceId id) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return;
  job->second.generation.finish(FinishReason::cancelled);
  deliver();
}

std::optional<Reply> Scheduler::take_reply(SequenceId id) {
  auto entry = replies_.extract(id);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void Scheduler::abandon_all() {
  for (auto& [id, job] : jobs_) {
    job.generation.finish(FinishReason::cancelled);
    replies_[id] = job.generation.take_reply();
    admission_.discard(id);
  }
  jobs_.clear();
}

EngineStatus Scheduler::status() const {
  using Phase = RequestStatus::Phase;
  EngineStatus status = admission_.status();
  status.passes = passes_;
  for (const auto& [id, job] : jobs_) {
    const Phase phase = job.state == Job::State::waiting  ? Phase::waiting
                        : job.state == Job::State::paused ? Phase::paused
                        : job.generation.has_begun()      ? Phase::reply
                                                          : Phase::prompt;
    status.requests.push_back({id, phase, job.request().tenant, job.request().speculate, job.generation.prompt_size(),
                               job.generation.timings().predicted_n, job.cached});
  }
  return status;
}

}  // namespace hunch
