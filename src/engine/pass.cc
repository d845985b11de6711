#include "engine/pass.h"

#include "base/error.h"

namespace hunch {
namespace {

// `rows` ascend.
void keep_rows(Rows& block, std::span<const int> rows) {
  for (size_t to = 0; to < rows.size(); ++to) {
    if (rows[to] != to) std::ranges::copy(block.row(rows[to]), &block.data[to * block.width]);
  }
  block.data.resize(rows.size() * block.width);
}

Values copy_rows(const Values& values, std::span<const int> rows) {
  Values copy;
  for (const auto& [name, block] : values.blocks) {
    Rows& part = copy.blocks[name] = {.width = block.width};
    for (const int row : rows) part.data.insert(part.data.end(), block.row(row).begin(), block.row(row).end());
  }
  return copy;
}

// Counts the tree's nodes from `first` on as drafted.
void count_drafted(const PendingTree& pending, int first, Timings& timings) {
  timings.drafts += pending.size() > first ? 1 : 0;
  timings.draft_n += pending.size() - first;
  timings.speculation_off = timings.draft_n > 0 ? "" : "no guess was likely enough to pay for its row";
  for (int node = first; node < pending.size(); ++node) {
    timings.depths.resize(std::max<size_t>(timings.depths.size(), pending[node].level));
    ++timings.depths[pending[node].level - 1].drafted;
    ++timings.drafters[pending[node].drafter].drafted;
  }
}

}  // namespace

// `nodes` are the entry's own, and `input` is that of the whole pass.
PassEntry PassRunner::append_nodes(const BatchEntry& entry, std::vector<Node>& nodes, Values& input) {
  Job& job = *entry.job;
  std::vector<Token>& tokens = input.tokens;
  const int first_row = static_cast<int>(tokens.size());
  const bool is_decoding = job.is_decoding() || entry.certain == 0;
  const int start = job.sent();
  for (int position = start; position < start + entry.certain; ++position) {
    nodes.push_back({next_node_++, nodes.empty() ? kTip : nodes.back().id, job.generation.needs_score(position),
                     job.images.offsets_at(position), job.images.ahead_of(position)});
    if (const std::span<const float> row = job.images.row_at(position); !row.empty())
      input.given[static_cast<int>(tokens.size())].assign(row.begin(), row.end());
    tokens.push_back(job.generation.context()[position]);
  }
  const int scored = static_cast<int>(std::ranges::count(nodes, true, &Node::wants_output));
  job.in_flight += entry.certain;
  // The context's last token is the root of a new tree.
  if (entry.certain > 0 && job.unsent() == 0 && job.generation.tokens_left() > 0) {
    nodes.back().wants_output = true;
    job.pending.emplace(tokens.back(), nodes.back().id, next_pass_);
    ++job.epochs;
  }
  if (entry.draft && job.pending) {
    PendingTree& pending = *job.pending;
    const int first = pending.size();
    pending.add(*entry.draft, next_pass_, next_node_);
    const Offsets offsets = job.images.offsets_at(job.generation.prompt_size());
    for (int node = first; node < pending.size(); ++node) {
      nodes.push_back({pending[node].id, pending[pending.tree()[node].parent].id, true, offsets});
      tokens.push_back(pending.tree()[node].token);
    }
    count_drafted(pending, first, job.generation.timings());
  }
  const int outputs = static_cast<int>(std::ranges::count(nodes, true, &Node::wants_output)) - scored;
  return {entry.id, entry.certain, scored, outputs, entry.draft.has_value(), is_decoding, first_row};
}

ForwardPass PassRunner::forward(const Batch& batch) {
  ForwardPass pass{.id = next_pass_, .planned_at = batch.planned_at};
  std::vector<std::vector<Node>> nodes(batch.entries.size());
  std::vector<Segment> segments;
  Values input;
  for (size_t i = 0; i < batch.entries.size(); ++i) {
    const Job& job = *batch.entries[i].job;
    int start = job.sent();
    const int first_draft = job.pending ? job.pending->size() : 0;
    const PassEntry entry = append_nodes(batch.entries[i], nodes[i], input);
    if (nodes[i].empty()) continue;
    if (entry.certain == 0 && job.pending)
      start = static_cast<int>(job.generation.context().size()) - 1 + job.pending->tree()[first_draft].depth;
    pass.entries.push_back(entry);
    segments.push_back({entry.id, nodes[i], entry.certain, pass.id, job.epochs, start, job.scope.is_long});
  }
  ++next_pass_;
  pass.rows = static_cast<int>(input.tokens.size());

  Stage& layers = *target_.layers;
  const size_t fresh_pages = layers.cache_use().fresh_pages;
  const double reading = layers.expert_use().milliseconds;
  pass.started_at = speculator_.now();
  pass.output = layers.extend(segments, std::move(input));
  pass.own_milliseconds = speculator_.now() - pass.started_at;
  pass.reading = layers.expert_use().milliseconds - reading;
  pass.has_stalled = layers.cache_use().fresh_pages > fresh_pages;
  return pass;
}

PassResult PassRunner::compute_logits(ForwardPass pass, Jobs& jobs) {
  PassResult result{.planned_at = pass.planned_at, .own_milliseconds = pass.own_milliseconds};
  if (!pass.is_live()) return result;

  std::vector<int> live_rows;  // of the output, for the nodes that may still be accepted
  std::vector<int> scored_rows;
  std::vector<Generation*> scoring;  // for each of those
  int rows = 0;
  for (const PassEntry& entry : pass.entries) {
    rows += entry.scored;
    if (!entry.is_stale) {
      for (int row = rows - entry.scored; row < rows; ++row) scored_rows.push_back(row);
      scoring.resize(scored_rows.size(), &jobs.at(entry.id).generation);
      result.entries.emplace_back(entry).first_logits = static_cast<int>(live_rows.size());
      const std::optional<PendingTree>& pending = jobs.at(entry.id).pending;
      const int count = entry.outputs > 0 && pending ? pending->oldest_pass_nodes() : 0;
      for (int node = 0; pending && node < count; ++node) live_rows.push_back(rows + (*pending)[node].row);
    }
    rows += entry.outputs;
  }

  Values hidden = pass.output.get();
  if (auto taps = hidden.blocks.extract(kTaps)) result.taps = std::move(taps.mapped());
  result.trip = hidden.trip.value_or(Trip{pass.own_milliseconds, pass.own_milliseconds});
  if (!live_rows.empty() || !scored_rows.empty()) {
    const auto is_whole = [&](const auto& block) { return block.second.count() == rows; };
    if (hidden.blocks.empty() || !std::ranges::all_of(hidden.blocks, is_whole))
      fail(ErrorKind::network, "the stages' answer to a live pass lacks some of its {} rows", rows);
  }
  score_prompts(hidden, scored_rows, scoring);  // first, since logits last only until the head's next pass
  const double start = speculator_.now();
  if (!live_rows.empty()) {
    for (auto& [name, block] : hidden.blocks) keep_rows(block, live_rows);
    const bool has_drafts = live_rows.size() > result.entries.size();
    result.logits = target_.logits_of(std::move(hidden), has_drafts ? Logits::kShortlist : 0);
  }
  result.head_milliseconds = speculator_.now() - start;
  report_cost(pass, result.trip.work + result.head_milliseconds);
  return result;
}

void PassRunner::score_prompts(const Values& hidden, std::span<const int> rows,
                               std::span<Generation* const> generations) {
  // Enough to make reading the head's weights cheap. With a vocabulary of 2^18, their logits take 32 MiB.
  constexpr size_t kRowsAtOnce = 32;
  for (size_t first = 0; first < rows.size(); first += kRowsAtOnce) {
    const std::span<const int> slice = rows.subspan(first, std::min(kRowsAtOnce, rows.size() - first));
    const Logits logits = target_.logits_of(copy_rows(hidden, slice));
    for (int row = 0; row < logits.count(); ++row) generations[first + row]->score(logits.row(row));
  }
}

void PassRunner::report_cost(const ForwardPass& pass, double milliseconds) {
  if (std::ranges::none_of(pass.entries, &PassEntry::is_drafted)) {
    if (!pass.entries[0].is_decoding) speculator_.observe_prefill(pass.rows, milliseconds, pass.reading);
  } else if (pass.has_stalled) {
    speculator_.observe_stall(pass.rows, milliseconds);
  } else {
    speculator_.observe_pass(pass.rows, static_cast<int>(pass.entries.size()), milliseconds, pass.reading);
  }
}

}  // namespace hunch
