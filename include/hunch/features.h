#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hunch/engine.h"

namespace hunch {

// What a drafter is trained on, for one text.
struct Features {
  std::vector<float> taps;        // [token][tap][the model's width]
  std::vector<TokenLogProb> top;  // [token, from `first_scored` on][top_k]: for the token after it, best first
};

// Reads texts through a model, with the arithmetic of decoding. Not thread-safe.
class FeatureReader {
 public:
  // A tap is a layer, counted from 0, whose output is wanted: at most 12, in ascending order. Loads the weights.
  FeatureReader(const Model& model, const std::vector<int>& taps, const EngineOptions& options = {});
  FeatureReader(FeatureReader&&) noexcept;
  FeatureReader& operator=(FeatureReader&&) noexcept;
  ~FeatureReader();

  int width() const;
  Features read(std::span<const Token> tokens, int top_k = 0, int first_scored = 0);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// A drafter's answer at one node of a tree.
struct BlockRow {
  std::vector<float> logits;  // over the target's vocabulary; minus infinity for tokens that the drafter lacks
  float confidence;           // 1 without a confidence head
};

// What the engine's drafter says after `context`, which ends with the anchor, and then after each token of `path`. The
// rows end with the block, if it has one. It loads the weights each time, and is for checks against other code.
std::vector<BlockRow> draft_block(const Model& target, const BlockModel& draft, std::span<const Token> context,
                                  std::span<const Token> path, const EngineOptions& options = {});

}  // namespace hunch
