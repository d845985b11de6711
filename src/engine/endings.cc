#include "engine/endings.h"

#include <algorithm>
#include <limits>
#include <string>

namespace hunch {

class Endings::View final : public Constraint {
 public:
  View(const Endings& endings, const Constraint& state) : endings_(endings), state_(state) {}

  std::shared_ptr<const Constraint> after(Token token) const override {
    if (!endings_.is_stop(token)) return state_.after(token);
    return endings_.allows_stop(state_, token) ? std::make_shared<View>(endings_, state_) : nullptr;
  }

  void mask(std::span<float> logits) const override {
    std::vector<float> own;
    own.reserve(endings_.stops_.size());
    for (const Token stop : endings_.stops_)
      own.push_back(endings_.allows_stop(state_, stop) ? logits[stop] : -std::numeric_limits<float>::infinity());
    state_.mask(logits);
    for (size_t i = 0; i < own.size(); ++i) logits[endings_.stops_[i]] = own[i];
  }

  std::string forced() const override { return state_.forced(); }

 private:
  const Endings& endings_;
  const Constraint& state_;
};

Endings::Endings(const Request& request, const TokenTable& table)
    : table_(table), stops_(request.stop_tokens), markers_(request.shown_markers) {
  std::erase_if(stops_, table.ends_generation);
  std::ranges::sort(stops_);
  for (Token token = 0; request.constraint && token < table.size; ++token) {
    if (table.ends_generation(token)) ends_.push_back(token);
  }
}

bool Endings::is_stop(Token token) const { return std::ranges::binary_search(stops_, token); }

// Whether the reply may end here. A grammar may allow an end token that appears in the text as mere text, so this tests
// one that does not appear, if there is one.
bool Endings::is_complete(const Constraint& state) const {
  const auto silent = std::ranges::find_if(ends_, [&](Token end) { return std::ranges::count(markers_, end) == 0; });
  return !ends_.empty() && state.after(silent != ends_.end() ? *silent : ends_[0]) != nullptr;
}

bool Endings::allows_stop(const Constraint& state, Token stop) const {
  if (is_complete(state)) return true;
  const std::shared_ptr<const Constraint> spelled =
      std::ranges::count(markers_, stop) > 0 ? state.after(stop) : nullptr;
  return spelled && is_complete(*spelled);
}

std::unique_ptr<const Constraint> Endings::with_stops(const Constraint& state) const {
  return std::make_unique<View>(*this, state);
}

// End tokens are preferred. A stop token is allowed here only as text of the format, and cuts the reply short as a stop
// string would.
std::optional<Token> Endings::last_resort(std::span<const float> logits, const Constraint& state) const {
  for (const std::vector<Token>* tokens : {&ends_, &stops_}) {
    std::optional<Token> best;
    for (const Token token : *tokens) {
      if ((!best || logits[token] > logits[*best]) && state.after(token)) best = token;
    }
    if (best) return best;
  }
  return std::nullopt;
}

}  // namespace hunch
