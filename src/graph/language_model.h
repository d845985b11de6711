#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>

#include "base/expect.h"
#include "graph/logits.h"

namespace hunch {

// The names of the blocks that pass between a model's graphs.
inline constexpr const char* kHidden = "hidden";
// The outputs of chosen layers side by side, with a row for every node.
inline constexpr const char* kTaps = "taps";

// The layers, in ascending order, whose outputs a drafter reads.
using Taps = std::vector<int>;
inline constexpr int kMaxTaps = 12;
// As the last tap, it asks for the keys and values that the model lends to its assistant. Those of a layer come before
// its output.
inline constexpr int kLentKeys = 1 << 16;

inline bool taps_keys(const Taps& taps) { return !taps.empty() && taps.back() == kLentKeys; }

inline void expect_taps(const Taps& taps, int layers) {
  expect_within<size_t>("the number of taps", taps.size(), 0, kMaxTaps);
  for (const int layer : taps) expect_within("a tapped layer", layer, 0, layers - 1);
  if (std::ranges::adjacent_find(taps, std::greater_equal()) != taps.end())
    fail(ErrorKind::invalid_argument, "the tapped layers must be distinct and in ascending order");
}

// A model that is ready to run, as target or as drafter: its layers, in one stage or a chain, and its output head.
struct LanguageModel {
  std::unique_ptr<Stage> layers;
  std::unique_ptr<Stage> head;
  bool rewinds = true;  // as Graph::rewinds, for all of its layers
  // As Graph::short_context. A text that outgrows it has to be read again.
  int short_context = std::numeric_limits<int>::max();

  // One row for each node that wants output.
  Logits logits(std::span<const Segment> segments, std::vector<Token> tokens, int shortlist = 0) const {
    return logits_of(layers->extend(segments, {.tokens = std::move(tokens)}).get(), shortlist);
  }
  // Commits the positions of `text` from `start` to `end` - 1. The nodes from `first_output` on want output.
  Values read(SequenceId sequence, std::span<const Token> text, int start, int end, int first_output) const {
    std::vector<Node> nodes;
    for (int at = start; at < end; ++at) nodes.push_back({at, at == start ? kTip : at - 1, at >= first_output});
    const Segment segment{
        .sequence = sequence, .nodes = nodes, .certain = end - start, .is_long = std::ssize(text) > short_context};
    return layers->extend({&segment, 1}, {.tokens = {text.begin() + start, text.begin() + end}}).get();
  }
  Logits logits_of(Values hidden, int shortlist = 0) const {
    hidden.shortlist = shortlist;
    return Logits(head->extend({}, std::move(hidden)).get());
  }
};

}  // namespace hunch
