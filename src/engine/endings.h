#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "hunch/request.h"
#include "speculate/token_table.h"

namespace hunch {

// The tokens that end one reply: the model's end tokens, and the request's stop tokens.
class Endings {
 public:
  // `table` outlives this.
  Endings(const Request& request, const TokenTable& table);

  bool contains(Token token) const { return table_.ends_generation(token) || is_stop(token); }
  // A view of `place` that allows the stop tokens just where it allows an end. Both outlive it.
  std::unique_ptr<const Constraint> with_stops(const Constraint& place) const;
  // The likeliest of them that `place` allows, for when it allows nothing else that may be sampled.
  std::optional<Token> last_resort(std::span<const float> logits, const Constraint& place) const;

 private:
  class View;

  bool is_stop(Token token) const;
  bool is_complete(const Constraint& place) const;
  bool allows_stop(const Constraint& place, Token stop) const;

  const TokenTable& table_;
  std::vector<Token> stops_;    // ascending, and without the model's end tokens
  std::vector<Token> markers_;  // that the text spells out
  std::vector<Token> ends_;     // the model's, if the request has a constraint
};

}  // namespace hunch
