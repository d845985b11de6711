#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/language_model.h"

namespace hunch {

inline constexpr const char* kFused = "fused";
inline constexpr const char* kConfidence = "confidence";
inline constexpr const char* kPredecessor = "predecessor";
inline constexpr const char* kSuccessor = "successor";

// What a block's rows mean.
struct BlockLayout {
  int width;
  int size;  // rows: the anchor, and then masks
  Token mask;
  bool predicts_next;      // row j predicts the token after its position; otherwise the one at it, and row 0 is unused
  std::vector<Token> ids;  // of the target, by column of the logits; empty if they are the same
  std::optional<float> confidence_bias;
  int candidates = 0;  // the best of a row, which the selector scores again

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
  // Or else DFlash2's: from tokens to their kPredecessor and kSuccessor codes. A candidate's logit gains the sum of the
  // products of its successor code, the predecessor code of the token before it, and the row's kHidden.
  std::unique_ptr<Stage> selector;
  BlockLayout layout;
};

}  // namespace hunch
