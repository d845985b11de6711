#include "speculate/drafters/block_drafter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "speculate/drafters/distribution.h"

namespace hunch {
namespace {

constexpr int kBlockProposals = 16;
// Waiting taps take several times the memory of their keys and values, so they are not left to pile up. This many are
// enough for an efficient pass of their own.
constexpr int kMaxWaiting = 24;
// Classes of evidence beside a proposal's rank and probability: the quartile of the confidence head's output, or
// without that head the depth.
constexpr int kSituations = 4;
static_assert(2 * kSituations * kProbabilityClasses <= Proposal::kEvidenceKinds);

Rows slice(const Rows& rows, int first, int count) {
  const float* start = rows.row(first).data();
  return {rows.width, {start, start + size_t{1} * count * rows.width}};
}

}  // namespace

int BlockDrafter::backlog(SequenceId sequence, std::span<const Token> context) const {
  const auto state = sequences_.find(sequence);
  return static_cast<int>(context.size()) - 1 - (state == sequences_.end() ? 0 : state->second.end());
}

void BlockDrafter::observe_taps(SequenceId sequence, int position, std::span<const float> taps) {
  Sequence& state = sequences_[sequence];
  if (position != state.end()) {  // the prefix came from a request that did not speculate
    stages_.layers->truncate(sequence, 0);
    state = {.start = position};
  }
  state.waiting.width = static_cast<int>(taps.size());
  state.waiting.data.insert(state.waiting.data.end(), taps.begin(), taps.end());
  if (state.waiting.count() >= kMaxWaiting) run(std::array{Task{sequence}});
}

void BlockDrafter::draft_blocks(std::span<const Query> roots) {
  std::vector<Task> tasks;
  for (const Query& root : roots) {
    tasks.push_back({root.sequence, root.context.back()});
    if (tasks.size() == kBlocksAPass || &root == &roots.back()) run(std::exchange(tasks, {}));
  }
  blocks_ += roots.size();
}

void BlockDrafter::run(std::span<const Task> tasks) {
  Rows taps;
  std::vector<std::vector<Node>> nodes(tasks.size());
  std::vector<Segment> segments;
  Values input;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const auto& [sequence, anchor] = tasks[i];
    Sequence& state = sequences_[sequence];
    const Rows waiting = std::exchange(state.waiting, {});
    taps.width = std::max(taps.width, waiting.width);
    taps.data.insert(taps.data.end(), waiting.data.begin(), waiting.data.end());
    state.held += waiting.count();
    for (int row = -waiting.count(); row < (anchor ? layout().size : 0); ++row) {
      nodes[i].push_back({next_node_++, nodes[i].empty() ? kTip : nodes[i].back().id, row >= 0});
      input.tokens.push_back(row == 0 ? anchor.value_or(0) : layout().mask);
    }
    segments.push_back({sequence, nodes[i], waiting.count()});
  }

  Rows fused;
  tokens_read_ += taps.count();
  if (taps.count() > 0)
    fused = stages_.fusion->extend({}, {.blocks = {{kTaps, std::move(taps)}}}).get().blocks.at(kFused);
  Rows& spread = input.blocks[kFused] = {layout().width};
  int next = 0;
  for (const Segment& segment : segments) {
    const size_t end = spread.data.size() + segment.nodes.size() * spread.width;
    for (int row = 0; row < segment.certain; ++row)
      std::ranges::copy(fused.row(next++), std::back_inserter(spread.data));
    spread.data.resize(end);
  }

  const Values output = stages_.layers->extend(segments, std::move(input)).get();
  int first = 0;
  for (const Segment& segment : segments) {
    if (segment.certain == segment.nodes.size()) continue;
    stages_.layers->drop(segment.sequence, segment.nodes[segment.certain].id);
    const int used = first + layout().size - block_depth();
    sequences_[segment.sequence].block = {slice(output.blocks.at(kLogits), used, block_depth()),
                                          slice(output.blocks.at(kHidden), used, block_depth())};
    first += layout().size;
  }
}

DraftRow BlockDrafter::select(const Query& query) {
  Block& block = sequences_.at(query.sequence).block;
  const int depth = static_cast<int>(query.path.size());
  const auto [known, is_new] = block.candidates.try_emplace(depth);
  if (is_new) {
    for (const auto& [token, logit] : top_k(block.logits.row(depth), layout().candidates)) {
      known->second.tokens.push_back(token);
      known->second.logits.push_back(logit);
    }
  }
  DraftRow row = known->second;
  Values input{.tokens = row.tokens};
  input.tokens.push_back(query[query.size() - 1]);
  const Values codes = stages_.selector->extend({}, std::move(input)).get();
  const int count = static_cast<int>(row.tokens.size());
  std::vector<float> context = slice(codes.blocks.at(kPredecessor), count, 1).data;
  std::ranges::transform(context, block.hidden.row(depth), context.begin(), std::multiplies());
  for (int i = 0; i < count; ++i)
    row.logits[i] =
        std::inner_product(context.begin(), context.end(), codes.blocks.at(kSuccessor).row(i).begin(), row.logits[i]);
  return row;
}

DraftRow BlockDrafter::columns_after(const Query& query) {
  if (stages_.selector) return select(query);
  const Block& block = sequences_.at(query.sequence).block;
  const int depth = static_cast<int>(query.path.size());
  DraftRow row{slice(block.logits, depth, 1).data};
  if (!stages_.markov) return row;
  Values input{.tokens = {query[query.size() - 1]}, .blocks = {{kHidden, slice(block.hidden, depth, 1)}}};
  const Values terms = stages_.markov->extend({}, std::move(input)).get();
  std::ranges::transform(row.logits, terms.blocks.at(kLogits).data, row.logits.begin(), std::plus());
  if (const std::optional<float> bias = layout().confidence_bias)
    row.confidence = 1 / (1 + std::exp(-terms.blocks.at(kConfidence).data[0] - *bias));
  return row;
}

DraftRow BlockDrafter::row_after(const Query& query) {
  DraftRow row = columns_after(query);
  if (!stages_.selector) row.tokens = layout().ids;
  return row;
}

std::vector<Proposal> BlockDrafter::answer(const Query& query) {
  const auto [logits, columns, confidence] = columns_after(query);
  const Scores scores{logits, columns};
  std::vector<Proposal> proposals;
  if (plain_) {
    for (const auto& [index, log_prob] : top_log_probs(logits, plain_->top_k, plain_->temperature))
      proposals.push_back({scores.token(index), 0, std::exp(log_prob)});
  } else {
    int situation = static_cast<int>(query.path.size());
    if (confidence) situation = *confidence > 0 ? static_cast<int>(*confidence * kSituations) : 0;
    situation = std::min(situation, kSituations - 1);
    for (const auto& [column, probability] : most_likely(scores, kBlockProposals)) {
      const int kind = 2 * situation + (proposals.empty() ? 0 : 1);
      proposals.push_back({column, kind * kProbabilityClasses + probability_class(probability), 0.97f * probability});
    }
  }
  std::erase_if(proposals, [](const Proposal& proposal) { return std::isnan(proposal.prior); });
  for (Proposal& proposal : proposals) proposal.token = layout().token_of(proposal.token);
  return proposals;
}

std::vector<std::vector<Proposal>> BlockDrafter::propose(std::span<const Query> queries) {
  std::vector<std::vector<Proposal>> answers;
  for (const Query& query : queries) {
    const auto [known, is_new] = sequences_.at(query.sequence).block.answers.try_emplace(query.path.size());
    if (is_new || stages_.markov || stages_.selector) known->second = answer(query);
    answers.push_back(known->second);
  }
  return answers;
}

void BlockDrafter::commit(SequenceId sequence, std::span<const Token> /*context*/,
                          std::span<const TokenOutcome> /*outcomes*/) {
  sequences_[sequence].block = {};
}

void BlockDrafter::fork(SequenceId from, SequenceId to, size_t length) {
  const auto found = sequences_.find(from);
  if (found == sequences_.end()) return;
  const Sequence& source = found->second;
  const int kept = std::min(source.end(), static_cast<int>(length)) - source.start;
  if (kept <= 0) return;
  if (kept > source.held) run(std::array{Task{from}});
  sequences_[to] = {source.start, kept};
  stages_.layers->fork(from, to, kept);
}

void BlockDrafter::release(SequenceId sequence) {
  stages_.layers->release(sequence);
  sequences_.erase(sequence);
}

size_t BlockDrafter::bytes(Selection sequences) const {
  size_t floats = 0;
  for (const auto& [id, state] : sequences_) {
    if (selects(sequences, id)) floats += state.waiting.data.size() + state.block.logits.data.size();
  }
  return stages_.layers->cache_use(sequences).bytes + sizeof(float) * floats;
}

}  // namespace hunch
