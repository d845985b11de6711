#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "grammar/grammar.h"
#include "hunch/constraint.h"

namespace hunch::grammar {

// A vocabulary, arranged for finding the tokens that a grammar allows. Immutable, thread-safe and cheap to copy.
class TokenIndex {
 public:
  // `pieces` has the bytes of each token, and is copied. A token without any is never allowed, unless it is an end
  // token or a marker.
  TokenIndex(std::span<const std::string_view> pieces, std::span<const Token> end_tokens);

  // The start of one reply. `markers` gives the text of the control tokens that it may use.
  std::shared_ptr<const Constraint> start(const Grammar& grammar,
                                          const std::map<Token, std::string>& markers = {}) const;

  struct Parts;  // internal

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace hunch::grammar
