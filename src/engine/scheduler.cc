#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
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

Scheduler::Scheduler(LanguageModel target, TokenTable table, Speculator speculator, int context, int prefill_rows)
    : target_(std::move(target)),
      table_(std::move(table)),
      speculator_(std::move(speculator)),
      context_(context),
      prefill_rows_(prefill_rows) {}

SequenceId Scheduler::submit(Request request) {  // NOLINT(performance-unnecessary-value-param): it is moved
  if (jobs_.size() == kMaxRequests)
    fail(ErrorKind::invalid_argument, "an engine runs at most {} requests at once", kMaxRequests);
  const SequenceId id = next_id_++;
  request.speculate = request.speculate && !speculator_.drafters().empty();
  const bool speculates = request.speculate;
  const std::string prediction = request.prediction;
  Job& job = jobs_.try_emplace(id, std::move(request), table_, context_).first->second;
  const std::span<const Token> prompt = job.generation.context();

  size_t known = 0;
  if (kept_) {
    const size_t common =
        std::mismatch(prompt.begin(), prompt.end(), kept_->tokens.begin(), kept_->tokens.end()).first - prompt.begin();
    // The last prompt token is always computed, for its logits.
    job.cached = std::min({static_cast<int>(common), kept_->cached, job.generation.prompt_size() - 1});
    target_.layers->fork(kept_->id, id, job.cached);
    if (speculates && kept_->speculated) {
      speculator_.fork(kept_->id, id, job.cached);
      known = common;
    }
    release(kept_->id);
    kept_.reset();
  }
  Timings& timings = job.generation.timings();
  timings.cache_n = job.cached;
  if (speculates) {
    brief_drafters(id, prompt, known, useful_part(prediction, job.generation.tokens_left()));
    for (const auto& drafter : speculator_.drafters()) timings.drafters.push_back({std::string(drafter->name()), 0, 0});
  }
  timings.speculation_off = speculates ? "the reply was too short" : "speculation is turned off";
  if (job.generation.is_finished()) deliver();
  return id;
}

void Scheduler::brief_drafters(SequenceId id, std::span<const Token> prompt, size_t known,
                               std::string_view prediction) {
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
  speculator_.begin(id, {prompt, known, restyled(prompt_text), table_.encode(prediction), restyled(prediction)});
}

bool Scheduler::step() {
  if (is_delivering_) fail(ErrorKind::invalid_argument, "the engine cannot be stepped from its own callback");
  if (jobs_.empty()) return false;
  try {
    const double start = speculator_.now();
    std::vector<Part> parts = plan();
    const Rows logits = run(parts);
    int row = 0;
    for (Part& part : parts) {
      if (!part.is_decoding) part.job->generation.timings().prompt_n += part.certain;
      part.job->cached += part.certain;
      if (!part.draft) continue;
      accept(part, *part.draft, logits, row);
      row += part.draft->tree.size();
    }
    account(parts, speculator_.now() - start);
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
    parts.push_back({id, &job, certain,
                     certain == waiting ? std::optional(Draft{DraftTree(context.back())}) : std::nullopt,
                     job.is_decoding()});
  }
  if (prompt_rows > 0) return parts;  // such a pass is bound by arithmetic, so it has no cheap rows

  std::vector<DraftRequest> requests;
  std::vector<Part*> drafting;
  for (Part& part : parts) {
    const Generation& generation = part.job->generation;
    if (!generation.speculates()) continue;
    requests.push_back(
        {part.id, generation.context(), generation.tokens_left() - 1, generation.temperature(), generation.seed()});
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
  const double start = speculator_.now();
  Rows logits = target_.logits(segments, std::move(tokens));
  const double milliseconds = speculator_.now() - start;
  if (std::ranges::any_of(parts, &Part::is_drafted)) {
    speculator_.observe_pass(rows, milliseconds);
  } else if (!parts[0].is_decoding) {
    speculator_.observe_prefill(rows, milliseconds);
  }
  return logits;
}

void Scheduler::accept(Part& part, const Draft& draft, const Rows& logits, int first_row) {
  Generation& generation = part.job->generation;
  const std::vector<int> path =
      follow(draft.tree, [&](int node) { return generation.advance(logits.row(first_row + node)); });
  const int accepted = static_cast<int>(path.size()) - 1;
  target_.layers->commit(part.id, part.root() + path.back());
  part.job->cached += accepted;
  part.tokens_gained = accepted + 1;
  if (generation.speculates()) {
    const size_t width = logits.width;
    speculator_.commit(part.id, generation.context(), draft, path,
                       std::span(logits.data).subspan(first_row * width, draft.tree.size() * width));
  }

  Timings& timings = generation.timings();
  ++timings.passes;
  timings.draft_n += draft.tree.size() - 1;
  timings.draft_n_accepted += accepted;
  if (part.is_drafted())
    timings.speculation_off = timings.draft_n > 0 ? "" : "no guess was likely enough to pay for its row";
  for (int node = 1; node < draft.tree.size(); ++node) ++timings.drafters[draft.drafter_of(node)].drafted;
  for (int depth = 1; depth <= accepted; ++depth) {
    const int drafter = draft.drafter_of(path[depth]);
    ++timings.drafters[drafter].accepted;
    generation.credit(accepted + 1 - depth, speculator_.drafters()[drafter]->name());
  }
}

void Scheduler::account(const std::vector<Part>& parts, double milliseconds) {
  const bool has_drafts = std::ranges::any_of(parts, &Part::is_drafted);
  for (const Part& part : parts) {
    const double plain =
        has_drafts ? part.tokens_gained * speculator_.latest_pass_with(static_cast<int>(parts.size())) : milliseconds;
    speculator_.account(part.id, milliseconds, plain);
    Timings& timings = part.job->generation.timings();
    if (part.is_decoding) part.job->plain_milliseconds += plain;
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
  kept_ = {id, {context.begin(), context.end()}, job.cached, job.generation.speculates()};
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
