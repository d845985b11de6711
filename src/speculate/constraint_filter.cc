#include "speculate/constraint_filter.h"

#include <algorithm>

namespace hunch {

ConstraintFilter::ConstraintFilter(std::shared_ptr<const Constraint> state,
                                   const std::function<Token(std::string_view)>& leading_token)
    : state_(std::move(state)) {
  if (!state_) return;
  try {
    const std::string text = state_->forced();
    const Token token = text.empty() ? -1 : leading_token(text);
    if (const auto next = token < 0 ? nullptr : state_->after(token)) {
      kind_ = next->forced().empty() ? 1 : 0;
      forced_ = token;
    }
  } catch (const Error&) {
    state_ = nullptr;
  }
}

std::shared_ptr<const Constraint> ConstraintFilter::after(Token token) const {
  try {
    return state_ ? state_->after(token) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

std::vector<Proposal> ConstraintFilter::allowed(std::vector<Proposal> proposals) const {
  if (!state_) return proposals;
  float left = 1;
  std::erase_if(proposals, [&](const Proposal& proposal) {
    if (after(proposal.token)) return false;
    left -= proposal.prior;
    return true;
  });
  for (Proposal& proposal : proposals) proposal.prior = std::min(proposal.prior / std::max(left, 0.01f), 0.99f);
  return proposals;
}

void ConstraintFilter::add_forced(std::vector<Candidate>& children, const ForcedRates& rates, int as_drafter) const {
  if (forced_ < 0) return;
  float rest = 1;
  for (const Candidate& child : children) rest -= child.probability;
  const float share = std::max(rates.by_kind[kind_] * rest, 1e-6f);
  const auto known = std::ranges::find(children, forced_, &Candidate::token);
  Candidate& child = known != children.end() ? *known : children.emplace_back(Candidate{forced_, 0, as_drafter});
  if (share > child.probability) child.drafter = as_drafter;
  child.probability += share;
  std::ranges::stable_sort(children, std::greater(), &Candidate::probability);
}

void ConstraintFilter::learn(ForcedRates& rates, const std::vector<Candidate>& children, Token actual) const {
  constexpr float kForcedStep = 1.0f / 16;
  if (forced_ < 0 || (actual != forced_ && std::ranges::count(children, actual, &Candidate::token) > 0)) return;
  float& rate = rates.by_kind[kind_];
  rate += kForcedStep * ((actual == forced_ ? 0.99f : 0.0f) - rate);
}

}  // namespace hunch
