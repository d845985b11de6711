#pragma once

namespace hunch {

// An encoder's input: for each row, 1 in the second text of a pair, and otherwise 0.
inline constexpr const char* kTokenTypes = "token types";

// How the rows that a model's head gives for a text become one vector.
struct Pooling {
  enum class Kind { mean, first, last };

  Kind kind = Kind::mean;
  bool is_causal = true;  // otherwise every token sees the whole text, which must then be in one pass
  bool ranks = false;     // the head gives one logit, of a document's relevance to a query
};

}  // namespace hunch
