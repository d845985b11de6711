#include "text/chat/reasoning_budget.h"

#include <limits>

#include "base/utf8.h"
#include "text/chat/formats/harmony.h"
#include "text/chat/scanner.h"

namespace hunch::text {
namespace {

constexpr size_t kTailBytes = 32;  // more than any marker has

struct Terms {
  std::shared_ptr<const Tokenizer> tokenizer;
  ReasoningMarkers markers;
  std::string_view call_start;  // empty if a call in the reasoning does not count as one
  std::string_view call_end;
  int budget;
  std::vector<Token> closing;
};

class Budget : public Constraint {
 public:
  enum class Phase { before, reasoning, call, closing, over };

  Budget(std::shared_ptr<const Terms> terms, std::shared_ptr<const Constraint> inner, Phase phase)
      : terms_(std::move(terms)), inner_(std::move(inner)), phase_(phase) {
    close_if_spent();
  }

  std::shared_ptr<const Constraint> after(Token token) const override {
    if (phase_ == Phase::closing && token != terms_->closing[closed_]) return nullptr;
    const auto next = std::make_shared<Budget>(*this);
    if (inner_) next->inner_ = inner_->after(token);
    if (inner_ && !next->inner_) return nullptr;
    next->advance(token);
    if (next->phase_ == Phase::over && inner_) return next->inner_;
    return next;
  }

  void mask(std::span<float> logits) const override {
    if (phase_ == Phase::closing) {
      const Token token = terms_->closing[closed_];
      const float kept = logits[token];
      std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
      logits[token] = kept;
    } else if (inner_) {
      inner_->mask(logits);
    }
  }

  std::string forced() const override {
    if (phase_ != Phase::closing) return inner_ ? inner_->forced() : "";
    std::string text;
    for (const Token token : std::span(terms_->closing).subspan(closed_))
      text += terms_->tokenizer->piece_or_marker(token);
    return text;
  }

 private:
  void advance(Token token) {
    if (phase_ == Phase::closing) {
      if (++closed_ == terms_->closing.size()) phase_ = Phase::over;
      return;
    }
    spent_ += phase_ == Phase::reasoning || phase_ == Phase::call;
    for (const char byte : terms_->tokenizer->piece_or_marker(token)) read(byte);
    close_if_spent();
  }

  void read(char byte) {
    if (phase_ == Phase::over) return;
    if (phase_ == Phase::before && tail_.empty() && kSpace.find(byte) != kSpace.npos) return;
    if (tail_.size() == kTailBytes) tail_.erase(0, 1);
    tail_ += byte;
    if (phase_ == Phase::before) {
      if (tail_ == terms_->markers.open) phase_ = Phase::reasoning;
      if (!terms_->markers.open.starts_with(tail_)) phase_ = Phase::over;
    } else if (tail_.ends_with(terms_->markers.close)) {
      phase_ = Phase::over;
    } else if (!terms_->call_start.empty()) {
      if (tail_.ends_with(terms_->call_start)) phase_ = Phase::call;
      if (tail_.ends_with(terms_->call_end)) phase_ = Phase::reasoning;
    }
  }

  void close_if_spent() {
    if (phase_ == Phase::reasoning && spent_ >= terms_->budget && utf8::complete_length(tail_) == tail_.size())
      phase_ = Phase::closing;
  }

  std::shared_ptr<const Terms> terms_;
  std::shared_ptr<const Constraint> inner_;
  Phase phase_;
  std::string tail_;   // the latest bytes
  int spent_ = 0;      // tokens of reasoning
  size_t closed_ = 0;  // tokens of the closing
};

std::string closing_text(const ReplyPlan& plan) {
  std::string text(plan.reasoning.close);
  // A model that is left to choose the next channel could go on reasoning, but one with tools needs the choice.
  if (plan.format == &kHarmonyFormat) text.append(kHarmonyNextMessage).append(plan.tools.empty() ? kHarmonyAnswer : "");
  return text;
}

}  // namespace

std::shared_ptr<const Constraint> limit_reasoning(std::shared_ptr<const Constraint> inner, const ReplyPlan& plan,
                                                  int budget, std::shared_ptr<const Tokenizer> tokenizer) {
  if (budget < 0 || !plan.may_reason()) return inner;
  std::vector<Token> closing = tokenizer->encode(closing_text(plan), {.add_special = false});
  if (closing.empty()) return inner;  // a vocabulary that cannot spell the marker
  const std::string_view call_start = plan.tools.empty() || plan.is_bound ? "" : plan.format->call_start;
  Terms terms{std::move(tokenizer), plan.reasoning, call_start, plan.format->closer, budget, std::move(closing)};
  const auto phase = plan.start == ReplyStart::reasoning ? Budget::Phase::reasoning : Budget::Phase::before;
  return std::make_shared<Budget>(std::make_shared<const Terms>(std::move(terms)), std::move(inner), phase);
}

}  // namespace hunch::text
