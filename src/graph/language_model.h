#pragma once

#include <memory>

#include "graph/stage.h"

namespace hunch {

// The names of the blocks that pass between a model's graphs.
inline constexpr const char* kHidden = "hidden";
inline constexpr const char* kLogits = "logits";

// A model that is ready to run, as target or as drafter: its layers, in one stage or a chain, and its output head.
struct LanguageModel {
  std::unique_ptr<Stage> layers;
  std::unique_ptr<Stage> head;

  // One row for each node that wants output.
  Rows logits(std::span<const Segment> segments, std::vector<Token> tokens) const {
    return logits_of(layers->extend(segments, {.tokens = std::move(tokens)}).get());
  }
  Rows logits_of(Values hidden) const {
    return std::move(head->extend({}, std::move(hidden)).get().blocks.at(kLogits));
  }
};

}  // namespace hunch
