#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace hunch {

Scheduler::Scheduler(Target target, TokenTable table, Speculator speculator, int context, int prefill_rows)
    : target_(std::move(target)),
      table_(std::move(table)),
      speculator_(std::move(speculator)),
      context_(context),
      prefill_rows_(prefill_rows) {}

SequenceId Scheduler::submit(Request request) {  // NOLINT(performance-unnecessary-value-param): it is moved
  if (jobs_.size() == kMaxRequests)
    fail(ErrorKind::invalid_argument, "an engine runs at most {} requests at once", kMaxRequests);
  const SequenceId id = next_id_++;
  Job& job = jobs_.try_emplace(id, std::move(request), table_, context_).first->second;
  const std::span<const Token> prompt = job.generation.context();

  size_t common = 0;
  if (kept_) {
    common =
        std::mismatch(prompt.begin(), prompt.end(), kept_->tokens.begin(), kept_->tokens.end()).first - prompt.begin();
    // The last prompt token is always computed, for its logits.
    job.cached = std::min({static_cast<int>(common), kept_->cached, job.generation.prompt_size() - 1});
    target_.layers->fork(kept_->id, id, job.cached);
    speculator_.fork(kept_->id, id, common);
    release(kept_->id);
    kept_.reset();
  }
  speculator_.read_prompt(id, prompt, common);
  job.generation.timings().cache_n = job.cached;
  if (job.generation.is_finished()) deliver();
  return id;
}

bool Scheduler::step() {
  if (is_delivering_) fail(ErrorKind::invalid_argument, "the engine cannot be stepped from its own callback");
  if (jobs_.empty()) return false;
  try {
    std::vector<Part> parts = plan();
    const Rows logits = run(parts);
    int row = 0;
    for (const Part& part : parts) {
      if (!part.job->is_decoding()) part.job->generation.timings().prompt_n += part.certain;
      part.job->cached += part.certain;
      if (!part.draft) continue;
      accept(part, *part.draft, logits, row);
      row += part.draft->tree.size();
    }
  } catch (...) {
    abandon_all();
    throw;
  }
  deliver();
  return !jobs_.empty();
}

std::vector<Scheduler::Part> Scheduler::plan() {
  std::vector<Part> parts;
  int prompt_rows = 0;
  for (auto& [id, job] : jobs_) {
    const std::span<const Token> context = job.generation.context();
    const int waiting = static_cast<int>(context.size()) - job.cached;
    const int certain = job.is_decoding() ? waiting : std::min(waiting, prefill_rows_ - prompt_rows);
    if (certain == 0) continue;
    if (!job.is_decoding()) prompt_rows += certain;
    parts.push_back(
        {id, &job, certain, certain == waiting ? std::optional(Draft{DraftTree(context.back())}) : std::nullopt});
  }
  if (prompt_rows > 0) return parts;  // such a pass is bound by arithmetic, so it has no cheap rows

  std::vector<DraftRequest> requests;
  std::vector<Part*> drafting;
  for (Part& part : parts) {
    const Generation& generation = part.job->generation;
    if (!generation.speculates()) continue;
    requests.push_back({part.id, generation.context(), generation.tokens_left() - 1});
    drafting.push_back(&part);
  }
  std::vector<Draft> drafts = speculator_.draft(requests, static_cast<int>(parts.size() - requests.size()));
  for (size_t i = 0; i < drafts.size(); ++i) drafting[i]->draft = std::move(drafts[i]);
  return parts;
}

Rows Scheduler::run(std::vector<Part>& parts) {
  std::vector<std::vector<Node>> nodes(parts.size());
  std::vector<Segment> segments;
  std::vector<Token> tokens;
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].first_node = next_node_;
    const auto& [id, job, certain, draft, first] = parts[i];
    const NodeId root = parts[i].root();
    for (NodeId node = first; node <= root; ++node) {
      nodes[i].push_back({node, node == first ? kTip : node - 1, draft && node == root});
      tokens.push_back(job->generation.context()[job->cached + (node - first)]);
    }
    for (int node = 1; draft && node < draft->tree.size(); ++node) {
      nodes[i].push_back({root + node, root + draft->tree[node].parent, true});
      tokens.push_back(draft->tree[node].token);
    }
    segments.push_back({id, nodes[i], certain});
    next_node_ = nodes[i].back().id + 1;
  }
  const int rows = static_cast<int>(tokens.size());
  const Stopwatch pass;
  Rows logits = target_.logits(segments, std::move(tokens));
  speculator_.observe_pass(rows, pass.milliseconds());
  return logits;
}

void Scheduler::accept(const Part& part, const Draft& draft, const Rows& logits, int first_row) {
  Generation& generation = part.job->generation;
  const std::vector<int> path =
      follow(draft.tree, [&](int node) { return generation.advance(logits.row(first_row + node)); });
  const int accepted = static_cast<int>(path.size()) - 1;
  target_.layers->commit(part.id, part.root() + path.back());
  part.job->cached += accepted;
  speculator_.commit(part.id, generation.context(), draft, path);

  Timings& timings = generation.timings();
  ++timings.passes;
  timings.draft_n += draft.tree.size() - 1;
  timings.draft_n_accepted += accepted;
}

// Callbacks run here, when every cache is consistent, so they may submit, cancel or throw.
void Scheduler::deliver() {
  if (std::exchange(is_delivering_, true)) return;
  try {
    for (auto& [id, job] : jobs_) job.generation.stream();
    // A callback may cancel any request, so search afresh each time.
    const auto is_finished = [](const auto& entry) { return entry.second.generation.is_finished(); };
    for (auto entry = jobs_.begin(); (entry = std::find_if(jobs_.begin(), jobs_.end(), is_finished)) != jobs_.end();) {
      entry->second.generation.stream();
      retire(entry->first, entry->second);
      jobs_.erase(entry);
    }
  } catch (...) {
    is_delivering_ = false;
    abandon_all();
    throw;
  }
  is_delivering_ = false;
}

void Scheduler::retire(SequenceId id, Job& job) {
  if (kept_) release(kept_->id);
  const std::span<const Token> context = job.generation.context();
  kept_ = {id, {context.begin(), context.end()}, job.cached};
  target_.layers->truncate(id, job.cached);  // frees the drafts past the end of the reply
  replies_[id] = job.generation.take_reply();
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
    release(id);
  }
  jobs_.clear();
}

void Scheduler::release(SequenceId id) {
  target_.layers->release(id);
  speculator_.release(id);
}

}  // namespace hunch
