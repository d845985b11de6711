#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/language_model.h"

namespace hunch {

inline constexpr const char* kFused = "fused";
inline constexpr const char* kConfidence = "confidence";

// What a block's rows mean.
struct BlockLayout {
  int width;
  int size;  // rows: the anchor, and then masks
  Token mask;
  bool predicts_next;      // row j predicts the token after its position; otherwise the one at it, and row 0 is unused
  std::vector<Token> ids;  // of the target, by column of the logits; empty if they are the same
  std::optional<float> confidence_bias;

  int depth() const { return predicts_next ? size : size - 1; }
  Token token_of(int column) const { return ids.empty() ? column : ids[column]; }
};

// A block drafter that is ready to run.
struct BlockStages {
  // From kTaps to kFused.
  std::unique_ptr<Stage> fusion;
  // A node that wants no output only puts its kFused into the cache. The others are the block: they take tokens, and
  // give kHidden and kLogits.
  std::unique_ptr<Stage> layers;
  // If there is one: from the token before a row and the row's kHidden, to a term of its kLogits, and any kConfidence.
  std::unique_ptr<Stage> markov;
  BlockLayout layout;
};

}  // namespace hunch
