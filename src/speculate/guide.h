#pragma once

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "speculate/calibration.h"

namespace hunch {

// How often the model spells forced text with the token that the tokenizer would, when no drafter knew better. A token
// that ends the forced text is less sure, since a longer one may reach into what follows.
struct ForcedRates {
  std::array<float, 2> by_kind = {0.85f, 0.5f};  // inside the forced text, at its end
};

// What a reply's constraint tells about the token after one node of a tree. Without a constraint it changes nothing.
// Where a constraint fails it says no more, since only the reply's own path may fail a request.
class Guide {
 public:
  Guide() = default;
  Guide(std::shared_ptr<const Constraint> place, const std::function<Token(std::string_view)>& leading_token);

  std::shared_ptr<const Constraint> after(Token token) const;
  // The forbidden proposals' priors go to the others.
  std::vector<Proposal> allowed(std::vector<Proposal> proposals) const;
  // Gives the forced token, if there is one, a share of the chance that the children leave. They stay best first.
  void add_forced(std::vector<Chance>& children, const ForcedRates& rates, int as_drafter) const;
  void teach(ForcedRates& rates, const std::vector<Chance>& children, Token actual) const;

 private:
  std::shared_ptr<const Constraint> place_;
  Token forced_ = -1;
  int kind_ = 0;
};

}  // namespace hunch
