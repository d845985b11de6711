#include "speculate/drafters/model_drafter.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/arithmetic.h"
#include "speculate/drafters/distribution.h"

namespace hunch {
namespace {

constexpr int kDraftPrefillRows = 120;
// A backlog this short joins the round's first draft pass, where its rows are nearly free.
constexpr int kShortBacklog = 6;
// A first prefill of only the context's end is repeated once the whole context can be afforded, so it is kept short.
constexpr int kMaxFirstPrefill = 80;

}  // namespace

void ModelDrafter::begin(SequenceId sequence, const RequestInfo& info) {
  // A drafter that was added during a request has read that one's stand-ins as text.
  const auto state = sequences_.find(sequence);
  const int last = state != sequences_.end() ? state->second.end - 1 : -1;
  if (stand_ins_of(sequence).position_of(last) != info.stand_ins.position_of(last)) shorten(sequence, 0);
  stand_ins_[sequence] = info.stand_ins;
}

const StandIns& ModelDrafter::stand_ins_of(SequenceId sequence) const {
  static const StandIns none;
  const auto found = stand_ins_.find(sequence);
  return found == stand_ins_.end() ? none : found->second;
}

int ModelDrafter::backlog(SequenceId sequence, std::span<const Token> context) const {
  const auto state = sequences_.find(sequence);
  return stand_ins_of(sequence).text_length(context.size()) - (state == sequences_.end() ? 0 : state->second.end);
}

size_t ModelDrafter::growth(SequenceId sequence, int positions) const {
  const CacheUse use = model_.layers->cache_use(std::span(&sequence, 1));
  const size_t most = use.bytes_for(ceil_div(std::min(positions, kMaxHeld), use.page_positions) + 1);  // one for drafts
  return most - std::min(use.bytes, most);
}

int ModelDrafter::add_context(SequenceId id, std::span<const Token> context, int end, std::vector<Node>& nodes,
                              std::vector<Token>& tokens) {
  Sequence& sequence = sequences_[id];
  const StandIns& stand_ins = stand_ins_of(id);
  const int count = end - sequence.end;
  sequence.nodes.clear();  // a certain node discards the stage's provisional tree
  for (; sequence.end < end; ++sequence.end, ++sequence.held) {
    nodes.push_back({next_node_++, nodes.empty() ? kTip : nodes.back().id, false});
    tokens.push_back(known(context[stand_ins.position_of(sequence.end)]));
  }
  return count;
}

int ModelDrafter::prefill(SequenceId sequence, std::span<const Token> context, int tokens) {
  Sequence& state = sequences_[sequence];
  const int size = stand_ins_of(sequence).text_length(context.size());
  const int max_held = std::min(kMaxHeld, config_.context);
  const int whole = std::min(std::max(max_held / 2, 1), size);
  const int affordable = std::min(
      std::max(state.held == 0 && tokens < whole ? std::min(tokens, kMaxFirstPrefill) : tokens, kMinPrefill), whole);

  if (state.end == size && model_.rewinds) {  // it was asked about this root before, and needs the row again
    model_.layers->truncate(sequence, --state.held);
    --state.end;
  }

  // Prefilling again from further back pays if it gets the whole context, or if it gets much more and the whole is far
  // out of reach.
  const int would_hold = state.held + std::min(size - state.end, affordable);
  if (state.end == size || would_hold > max_held || (affordable >= 4 * would_hold && 2 * affordable < size) ||
      (affordable == whole && 4 * affordable >= 5 * would_hold)) {
    model_.layers->truncate(sequence, 0);
    state = {};
  }
  if (size - state.end > affordable) state.run_start = state.end = size - affordable;

  int count = 0;
  while (size - state.end > kShortBacklog) {
    std::vector<Node> nodes;
    std::vector<Token> chunk;
    const int rows = add_context(sequence, context, std::min(state.end + kDraftPrefillRows, size - 1), nodes, chunk);
    const Segment segment{sequence, nodes, rows};
    model_.layers->extend({&segment, 1}, {.tokens = std::move(chunk)}).get();
    count += rows;
  }
  tokens_read_ += count;
  return count;
}

// A sequence's queries are adjacent, and each one's parent has been asked about, in this call or an earlier one.
Logits ModelDrafter::logits_after(std::span<const Query> queries) {
  std::vector<std::vector<Node>> nodes;
  std::vector<Segment> segments;
  std::vector<Token> tokens;
  for (const Query& query : queries) {
    if (segments.empty() || segments.back().sequence != query.sequence) {
      segments.push_back({query.sequence, {}, 0});
      nodes.emplace_back();
    }
    Sequence& state = sequences_[query.sequence];
    std::vector<Node>& added = nodes.back();
    if (query.path.empty()) {
      const int size = stand_ins_of(query.sequence).text_length(query.context.size());
      segments.back().certain = add_context(query.sequence, query.context, size, added, tokens);
      assert(segments.back().certain > 0);
      added.back().wants_output = true;
    } else {
      added.push_back({next_node_++, state.nodes.at({query.path.begin(), query.path.end() - 1}), true});
      tokens.push_back(known(query.path.back()));
    }
    state.nodes[{query.path.begin(), query.path.end()}] = added.back().id;
  }
  for (size_t i = 0; i < segments.size(); ++i) segments[i].nodes = nodes[i];
  ++passes_;
  return model_.logits(segments, std::move(tokens), Logits::kShortlist);
}

std::vector<std::vector<Proposal>> ModelDrafter::propose(std::span<const Query> queries) {
  const Logits logits = logits_after(queries);
  std::vector<std::vector<Proposal>> answers(queries.size());
  for (int row = 0; row < logits.count(); ++row) {
    answers[row] = proposals_from(logits.best(row));
    std::erase_if(answers[row], [&](const Proposal& proposal) { return proposal.token >= config_.vocabulary; });
  }
  return answers;
}

void ModelDrafter::commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) {
  Sequence& state = sequences_[sequence];
  if (state.nodes.empty()) return;
  // The last token is the next root. It stays provisional, since the next round needs its row again.
  const std::span<const Token> gained = context.last(outcomes.size());
  std::vector<Token> path(gained.begin(), gained.end() - 1);
  while (!state.nodes.contains(path)) path.pop_back();
  model_.layers->commit(sequence, state.nodes[path]);
  const int end = stand_ins_of(sequence).text_length(context.size() - gained.size() + path.size());
  state.held += end - std::exchange(state.end, end);

  for (const auto& [old, node] : std::exchange(state.nodes, {})) {
    const auto [rest, unmatched] = std::ranges::mismatch(old, gained);
    if (unmatched == gained.end()) state.nodes[{rest, old.end()}] = node;
  }
}

void ModelDrafter::fork(SequenceId from, SequenceId to, size_t length) {
  const Sequence& source = sequences_[from];
  const int end = std::min(source.end, stand_ins_of(from).text_length(length));
  if (end <= source.run_start || (end < source.end && !model_.rewinds)) return;
  sequences_[to] = {source.held - (source.end - end), source.run_start, end, {}};
  stand_ins_[to] = stand_ins_of(from);
  model_.layers->fork(from, to, sequences_[to].held);
}

bool ModelDrafter::has_tree(SequenceId sequence) const {
  const auto state = sequences_.find(sequence);
  return state != sequences_.end() && !state->second.nodes.empty();
}

void ModelDrafter::shorten(SequenceId sequence, size_t length) {
  Sequence& state = sequences_[sequence];
  const int end = std::min(state.end, static_cast<int>(length));
  const bool keeps_none = end <= state.run_start || (end < state.end && !model_.rewinds);
  state = keeps_none ? Sequence() : Sequence{state.held - (state.end - end), state.run_start, end, {}};
  model_.layers->truncate(sequence, state.held);
}

void ModelDrafter::release(SequenceId sequence) {
  model_.layers->release(sequence);
  sequences_.erase(sequence);
  stand_ins_.erase(sequence);
}

}  // namespace hunch
