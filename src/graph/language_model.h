#pragma once

#include <algorithm>
#include <functional>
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

inline int count_taps_before(const Taps& taps, int layer) {
  return static_cast<int>(std::ranges::lower_bound(taps, layer) - taps.begin());
}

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

  // One row for each node that wants output.
  Logits logits(std::span<const Segment> segments, std::vector<Token> tokens, int shortlist = 0) const {
    return logits_of(layers->extend(segments, {.tokens = std::move(tokens)}).get(), shortlist);
  }
  // Commits `text` from position `start` on. The nodes from `first_output` on want output.
  Values read(SequenceId sequence, std::span<const Token> text, int start, int first_output) const {
    std::vector<Node> nodes;
    for (int at = start; at < text.size(); ++at) nodes.push_back({at, at == start ? kTip : at - 1, at >= first_output});
    const Segment segment{sequence, nodes, static_cast<int>(nodes.size())};
    return layers->extend({&segment, 1}, {.tokens = {text.begin() + start, text.end()}}).get();
  }
  Logits logits_of(Values hidden, int shortlist = 0) const {
    hidden.shortlist = shortlist;
    return Logits(head->extend({}, std::move(hidden)).get());
  }
};

}  // namespace hunch
