#include "speculate/guide.h"

#include <algorithm>

namespace hunch {

Guide::Guide(std::shared_ptr<const Constraint> place, const std::function<Token(std::string_view)>& leading_token)
    : place_(std::move(place)) {
  if (!place_) return;
  try {
    const std::string text = place_->forced();
    const Token token = text.empty() ? -1 : leading_token(text);
    if (const auto next = token < 0 ? nullptr : place_->after(token)) {
      kind_ = next->forced().empty() ? 1 : 0;
      forced_ = token;
    }
  } catch (const Error&) {
    place_ = nullptr;
  }
}

std::shared_ptr<const Constraint> Guide::after(Token token) const {
  try {
    return place_ ? place_->after(token) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

std::vector<Proposal> Guide::allowed(std::vector<Proposal> proposals) const {
  if (!place_) return proposals;
  float left = 1;
  std::erase_if(proposals, [&](const Proposal& proposal) {
    if (after(proposal.token)) return false;
    left -= proposal.prior;
    return true;
  });
  for (Proposal& proposal : proposals) proposal.prior = std::min(proposal.prior / std::max(left, 0.01f), 0.99f);
  return proposals;
}

void Guide::add_forced(std::vector<Chance>& children, const ForcedRates& rates, int as_drafter) const {
  if (forced_ < 0) return;
  float rest = 1;
  for (const Chance& child : children) rest -= child.value;
  const float share = std::max(rates.by_kind[kind_] * rest, 1e-6f);
  const auto known = std::ranges::find(children, forced_, &Chance::token);
  Chance& child = known != children.end() ? *known : children.emplace_back(Chance{forced_, 0, as_drafter});
  if (share > child.value) child.drafter = as_drafter;
  child.value += share;
  std::ranges::stable_sort(children, std::greater(), &Chance::value);
}

void Guide::teach(ForcedRates& rates, const std::vector<Chance>& children, Token actual) const {
  constexpr float kForcedStep = 1.0f / 16;
  if (forced_ < 0 || (actual != forced_ && std::ranges::count(children, actual, &Chance::token) > 0)) return;
  float& rate = rates.by_kind[kind_];
  rate += kForcedStep * ((actual == forced_ ? 0.99f : 0.0f) - rate);
}

}  // namespace hunch
