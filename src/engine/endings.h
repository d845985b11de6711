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
  // A view of the constraint's `state` that allows the stop tokens exactly where it allows an end token. `state` and
  // this object outlive the view.
  std::unique_ptr<const Constraint> with_stops(const Constraint& state) const;
  // The likeliest end or stop token that `state` allows, for when the sampler finds no allowed token.
  std::optional<Token> last_resort(std::span<const float> logits, const Constraint& state) const;

 private:
  class View;

  bool is_stop(Token token) const;
  bool is_complete(const Constraint& state) const;
  bool allows_stop(const Constraint& state, Token stop) const;

  const TokenTable& table_;
  std::vector<Token> stops_;    // ascending, and without the model's end tokens
  std::vector<Token> markers_;  // control tokens that appear in the reply's text
  std::vector<Token> ends_;     // the model's, if the request has a constraint
};

}  // namespace hunch
