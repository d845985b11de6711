#include "speculate/drafters/mtp_drafter.h"

#include <algorithm>
#include <utility>

#include "speculate/drafters/distribution.h"

namespace hunch {

void MtpDrafter::begin(SequenceId sequence, const RequestInfo& info) {
  if (config_.reads_everything) sequences_[sequence].prompt.assign(info.prompt.begin(), info.prompt.end());
}

void MtpDrafter::observe_taps(SequenceId sequence, int position, std::span<const float> taps) {
  Sequence& state = sequences_[sequence];
  state.nodes.clear();
  if (state.waiting.count() >= kRowsToRead && state.end() < state.prompt.size())
    read(sequence, state.prompt, state.waiting.count());
  std::vector<float>& data = state.waiting.data;
  if (position != state.end()) {
    data.clear();
    state.first = position;
  } else if (state.waiting.count() == kMaxWaiting) {
    data.erase(data.begin(), data.begin() + std::ssize(data) / 2);
    state.first += kMaxWaiting / 2;
  }
  state.waiting.width = static_cast<int>(taps.size());
  data.insert(data.end(), taps.begin(), taps.end());
}

bool MtpDrafter::can_answer(SequenceId sequence, std::span<const Token> context) const {
  const auto found = sequences_.find(sequence);
  if (found == sequences_.end()) return false;
  const Sequence& state = found->second;
  return state.end() + 1 == context.size() && state.waiting.count() > 0;
}

int MtpDrafter::backlog(SequenceId sequence, std::span<const Token> /*context*/) const {
  const auto state = sequences_.find(sequence);
  return state == sequences_.end() || !state->second.nodes.empty() ? 0 : state->second.waiting.count();
}

int MtpDrafter::prefill(SequenceId sequence, std::span<const Token> context, int /*tokens*/) {
  constexpr int kChunk = 120;
  constexpr int kShortMtpBacklog = 8;  // so few rows join the root's pass, where they are nearly free
  int count = 0;
  for (int left = 0; (left = backlog(sequence, context)) > kShortMtpBacklog; count += std::min(left - 1, kChunk))
    read(sequence, context, std::min(left - 1, kChunk));
  return count;
}

void MtpDrafter::read(SequenceId sequence, std::span<const Token> text, int count) {
  Batch batch;
  add_waiting(batch, sequence, text, count, count);
  run(std::move(batch));
}

void MtpDrafter::add_row(Batch& batch, SequenceId sequence, NodeId parent, Token token, std::span<const float> state) {
  if (batch.segments.empty() || batch.segments.back().sequence != sequence) {
    batch.segments.push_back({sequence, {}, 0});
    batch.nodes.emplace_back();
  }
  batch.nodes.back().push_back({next_node_++, parent, false});
  batch.input.tokens.push_back(token);
  Rows& states = batch.input.blocks[kHidden];
  states.width = static_cast<int>(state.size());
  states.data.insert(states.data.end(), state.begin(), state.end());
}

void MtpDrafter::add_waiting(Batch& batch, SequenceId sequence, std::span<const Token> text, int count, int certain) {
  Sequence& state = sequences_[sequence];
  std::vector<float>& data = state.waiting.data;
  const auto end = data.begin() + ptrdiff_t{count} * state.waiting.width;
  const Values entered =
      stages_.entry->extend({}, {.blocks = {{kTaps, {state.waiting.width, {data.begin(), end}}}}}).get();
  for (int row = 0; row < count; ++row)
    add_row(batch, sequence, row == 0 ? kTip : next_node_ - 1, text[state.first + row + 1],
            entered.blocks.at(kHidden).row(row));
  batch.segments.back().certain = certain;
  data.erase(data.begin(), data.begin() + ptrdiff_t{certain} * state.waiting.width);
  state.first += certain;
  state.held += certain;
  tokens_read_ += certain;
}

void MtpDrafter::add_next(Batch& batch, const Query& query) {
  Sequence& state = sequences_.at(query.sequence);
  Path path;
  if (state.nodes.empty()) {
    add_waiting(batch, query.sequence, query.context, state.waiting.count(), state.waiting.count() - 1);
  } else {
    const Estimate* parent = &state.nodes.at(path);
    for (const Token token : query.path) {
      path.push_back(token);
      const auto known = state.nodes.find(path);
      if (known == state.nodes.end()) break;
      parent = &known->second;
    }
    if (state.nodes.contains(path) || parent->state.empty()) return;
    add_row(batch, query.sequence, place_below(*parent), path.back(), parent->state);
  }
  batch.nodes.back().back().wants_output = true;
  batch.outputs.push_back(&(state.nodes[path] = {next_node_ - 1}));
}

void MtpDrafter::run(Batch batch) {
  for (size_t i = 0; i < batch.segments.size(); ++i) batch.segments[i].nodes = batch.nodes[i];
  const Values output = stages_.layer->extend(batch.segments, std::move(batch.input)).get();
  for (int row = 0; row < batch.outputs.size(); ++row) {
    const std::span<const float> state = output.blocks.at(kHidden).row(row);
    const auto head_input = output.blocks.contains(kHeadInput) ? output.blocks.at(kHeadInput).row(row) : state;
    batch.outputs[row]->state.assign(state.begin(), state.end());
    batch.outputs[row]->head_input.assign(head_input.begin(), head_input.end());
  }
}

// The short head scores only the low token ids. Text in non-Latin scripts has high ids throughout, and needs the whole
// head.
Logits MtpDrafter::score(std::span<const Query> queries, Values inputs) {
  constexpr size_t kRecent = 32;
  constexpr int kMostMisses = 6;
  const auto needs_all = [&](const Query& query) {
    const auto is_missing = [&](Token token) { return token >= stages_.short_vocabulary; };
    return std::ranges::count_if(query.context.last(std::min(query.context.size(), kRecent)), is_missing) > kMostMisses;
  };
  Stage& head = !stages_.short_head || std::ranges::any_of(queries, needs_all) ? *stages_.head : *stages_.short_head;
  return Logits(head.extend({}, std::move(inputs)).get());
}

// One pass is enough, unless a commit has replaced the estimates of the queries' ancestors with the truth.
Logits MtpDrafter::logits_after(std::span<const Query> queries, int shortlist) {
  while (true) {
    Batch batch;
    for (const Query& query : queries) add_next(batch, query);
    if (batch.segments.empty()) break;
    run(std::move(batch));
    ++passes_;
  }

  Rows states;
  for (const Query& query : queries) {
    const std::vector<float>& state =
        sequences_.at(query.sequence).nodes.at({query.path.begin(), query.path.end()}).head_input;
    states.width = static_cast<int>(state.size());
    states.data.insert(states.data.end(), state.begin(), state.end());
  }
  return score(queries, {.blocks = {{kHidden, std::move(states)}}, .shortlist = shortlist});
}

std::vector<std::vector<Proposal>> MtpDrafter::propose(std::span<const Query> queries) {
  const Logits logits = logits_after(queries, Logits::kShortlist);
  std::vector<std::vector<Proposal>> answers(queries.size());
  for (int row = 0; row < answers.size(); ++row) {
    answers[row] = proposals_from(logits.best(row));
    for (Proposal& proposal : answers[row]) proposal.token = token_of(proposal.token);
  }
  return answers;
}

DraftRow MtpDrafter::row_after(const Query& query) {
  const Logits logits = logits_after({&query, 1}, 0);
  const Scores scores = logits.best(0);
  DraftRow row{{scores.values.begin(), scores.values.end()}};
  for (int index = 0; index < row.logits.size(); ++index) row.tokens.push_back(token_of(scores.token(index)));
  return row;
}

void MtpDrafter::commit(SequenceId sequence, std::span<const Token> context,
                        std::span<const TokenOutcome> /*outcomes*/) {
  Sequence& state = sequences_[sequence];
  state.nodes.clear();
  state.prompt = Path();
  if (config_.reads_everything && state.waiting.count() > kRowsToRead) prefill(sequence, context, 0);
}

// The last row of the cache has read the token at `first`, so both texts must have that.
void MtpDrafter::fork(SequenceId from, SequenceId to, size_t length) {
  fork_rows(from, to, static_cast<int>(length), static_cast<int>(length) - 1);
}

void MtpDrafter::fork_rows(SequenceId from, SequenceId to, int end, int cache_end) {
  const auto found = sequences_.find(from);
  if (found == sequences_.end()) return;
  const Sequence& source = found->second;
  const int held = source.held - std::max(source.first - cache_end, 0);
  if (held < 0 || (held < source.held && !stages_.rewinds)) return;  // `to` then starts afresh
  const float* start = source.waiting.data.data();
  const size_t floats = size_t{1} * std::clamp(end - source.first, 0, source.waiting.count()) * source.waiting.width;
  sequences_[to] = {held, std::min(source.first, cache_end), {source.waiting.width, {start, start + floats}}};
  stages_.layer->fork(from, to, held);
}

void MtpDrafter::release(SequenceId sequence) {
  stages_.layer->release(sequence);
  sequences_.erase(sequence);
}

size_t MtpDrafter::bytes(Selection sequences) const {
  size_t floats = 0;
  for (const auto& [id, state] : sequences_) {
    if (selects(sequences, id)) floats += state.waiting.data.size();
  }
  return stages_.layer->cache_use(sequences).bytes + sizeof(float) * floats;
}

}  // namespace hunch
