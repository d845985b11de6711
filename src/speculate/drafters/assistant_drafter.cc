#include "speculate/drafters/assistant_drafter.h"

#include <limits>

#include "sampling/top_k.h"

namespace hunch {

void AssistantDrafter::fork(SequenceId from, SequenceId to, size_t length) {
  const auto source = sequences_.find(from);
  const int end = static_cast<int>(length);
  if (source != sequences_.end() && source->second.first <= end) fork_rows(from, to, end, end);
}

Logits AssistantDrafter::score(std::span<const Query> queries, Values inputs) {
  if (!stages_.groups) return MtpDrafter::score(queries, std::move(inputs));
  inputs.shortlist = 0;
  const Logits centroids = MtpDrafter::score(queries, inputs);
  Shortlists lists;
  for (int row = 0; row < queries.size(); ++row)
    score_groups(inputs.blocks.at(kHidden).row(row), centroids.row(row), lists);
  return Logits({.shortlists = std::move(lists)});
}

void AssistantDrafter::score_groups(std::span<const float> input, std::span<const float> centroids,
                                    Shortlists& lists) const {
  Values picks;
  Rows& copies = picks.blocks[kHidden] = {static_cast<int>(input.size())};
  for (const Logit& group : top_k(centroids, stages_.groups_used)) {
    picks.tokens.push_back(group.token);
    copies.data.insert(copies.data.end(), input.begin(), input.end());
  }
  const Rows logits = stages_.groups->extend({}, picks).get().blocks.at(kLogits);
  lists.values.width = stages_.groups_used * logits.width;
  const size_t end = lists.tokens.size() + lists.values.width;
  lists.values.data.insert(lists.values.data.end(), logits.data.begin(), logits.data.end());
  for (const Token group : picks.tokens) {
    for (int row = 0; row < logits.width; ++row) lists.tokens.push_back(group * logits.width + row);
  }
  // Scores that are not numbers pick no group.
  lists.values.data.resize(end, -std::numeric_limits<float>::infinity());
  lists.tokens.resize(end);
}

std::string AssistantDrafter::saved_format() const {
  const SavableStage* cache = as_savable(*stages_.layer);
  return cache != nullptr ? format_ + cache->saved_format() : "";
}

std::optional<std::string> AssistantDrafter::save(SequenceId sequence, Stretch stretch) {
  const auto found = sequences_.find(sequence);
  if (found == sequences_.end()) return std::nullopt;
  const Sequence& state = found->second;
  if (state.held != state.first || state.end() < stretch.end) return std::nullopt;
  // What a row puts into the cache does not depend on its token.
  if (state.waiting.count() > 0) read(sequence, Path(state.end() + 1), state.waiting.count());
  return as_savable(*stages_.layer)->save(sequence, stretch);
}

void AssistantDrafter::restore(SequenceId sequence, Stretch stretch, std::string_view bytes) {
  as_savable(*stages_.layer)->restore(sequence, stretch, bytes);
  sequences_[sequence] = {.held = stretch.end, .first = stretch.end};
}

}  // namespace hunch
