#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "graph/backend.h"
#include "models/architecture.h"

namespace hunch {

// What decoding needs to know about tokens.
struct TokenTable {
  int size;
  std::function<std::string_view(Token)> piece;
  std::function<bool(Token)> ends_generation;
};

// The model that is being decoded: its layers, as one stage or a chain, and its output head.
struct Target {
  std::unique_ptr<Stage> layers;
  std::unique_ptr<Stage> head;

  static Target compile(const Architecture& model, Backend& backend) {
    return {backend.compile(model.layers(0, model.shape().layers)), backend.compile(model.head())};
  }

  // One row for each node that wants output.
  Rows logits(std::span<const Segment> segments, std::vector<Token> tokens) const {
    Values hidden = layers->extend(segments, {.tokens = std::move(tokens)}).get();
    return std::move(head->extend({}, std::move(hidden)).get().blocks.at(kLogits));
  }
};

}  // namespace hunch
