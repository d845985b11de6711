#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "speculate/calibration.h"

namespace hunch {

// Where a constraint forces some text: how often the model starts it with the token that the tokenizer would, when no
// drafter proposed a better one. A token that ends the forced text is less sure, since a longer one may reach into what
// follows.
struct ForcedRates {
  std::array<float, 2> by_kind = {0.85f, 0.5f};  // inside the forced text, at its end
};

// Applies a reply's constraint to the proposals after one node of a tree. Without a constraint it changes nothing. If
// the constraint throws, the filter goes on without it, since only the reply's own tokens may fail a request.
class ConstraintFilter {
 public:
  ConstraintFilter() = default;
  ConstraintFilter(std::shared_ptr<const Constraint> state,
                   const std::function<Token(std::string_view)>& leading_token);

  std::shared_ptr<const Constraint> after(Token token) const;
  // Removes the forbidden proposals, and shares their priors among the others.
  std::vector<Proposal> allowed(std::vector<Proposal> proposals) const;
  // Gives the forced token, if there is one, a share of the probability that the children leave. They stay best first.
  void add_forced(std::vector<Candidate>& children, const ForcedRates& rates, int as_drafter) const;
  void learn(ForcedRates& rates, const std::vector<Candidate>& children, Token actual) const;

 private:
  std::shared_ptr<const Constraint> state_;
  Token forced_ = -1;
  int kind_ = 0;
};

}  // namespace hunch
