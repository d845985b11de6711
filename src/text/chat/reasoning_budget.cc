#include "text/chat/reasoning_budget.h"

#include <algorithm>
#include <limits>

#include "base/utf8.h"
#include "text/chat/scanner.h"

namespace hunch::text {
namespace {

constexpr size_t kTailBytes = 32;  // more than any marker has

struct BudgetTerms {
  std::shared_ptr<const Tokenizer> tokenizer;
  ReasoningMarkers markers;
  ThoughtEnding ending;
  std::string_view call_start;  // empty if a call in the reasoning does not count as one
  std::string_view call_end;
  int budget;
  std::vector<std::vector<Token>> closings;  // by the number of line ends that they start with
  std::vector<Token> marker_tokens;          // that are a whole marker of reasoning
};

class Budget : public Constraint {
 public:
  // `after_call` lasts while the model may yet end its reply, or make another call. `closed` follows `closing`.
  enum class Phase { before, reasoning, call, after_call, closing, closed, over };

  Budget(std::shared_ptr<const BudgetTerms> terms, std::shared_ptr<const Constraint> inner, const ReplyPlan& plan)
      : terms_(std::move(terms)), inner_(std::move(inner)), is_bound_(plan.is_bound) {
    if (plan.start != ReplyStart::reasoning) return;
    phase_ = Phase::reasoning;
    line_ends_ = plan.line_ends_in_prompt;
    is_empty_ = !plan.continues;
    close_if_spent();
  }

  std::shared_ptr<const Constraint> after(Token token) const override {
    if (phase_ == Phase::closing && token != closing_[0]) return nullptr;
    if (phase_ == Phase::closed && std::ranges::count(terms_->marker_tokens, token) > 0) return nullptr;
    const auto next = std::make_shared<Budget>(*this);
    if (inner_) next->inner_ = inner_->after(token);
    if (inner_ && !next->inner_) return nullptr;
    next->advance(token);
    if (next->phase_ == Phase::over && inner_) return next->inner_;
    return next;
  }

  void mask(std::span<float> logits) const override {
    constexpr float kForbidden = -std::numeric_limits<float>::infinity();
    if (phase_ == Phase::closing) {
      const float kept = logits[closing_[0]];
      std::ranges::fill(logits, kForbidden);
      logits[closing_[0]] = kept;
      return;
    }
    if (inner_) inner_->mask(logits);
    // A model that was stopped in mid-thought may go on, and close its thought again in the answer.
    if (phase_ != Phase::closed) return;
    for (const Token token : terms_->marker_tokens) logits[token] = kForbidden;
  }

  std::string forced() const override {
    if (phase_ != Phase::closing) return inner_ ? inner_->forced() : "";
    std::string text;
    for (const Token token : closing_) text += terms_->tokenizer->piece_or_marker(token);
    return text;
  }

 private:
  void advance(Token token) {
    if (phase_ == Phase::closing) {
      closing_ = closing_.subspan(1);
      if (closing_.empty()) phase_ = is_bound_ ? Phase::over : Phase::closed;
      return;
    }
    spent_ += phase_ != Phase::before;
    for (const char byte : terms_->tokenizer->piece_or_marker(token)) read(byte);
    close_if_spent();
  }

  void read(char byte) {
    const bool is_space = kSpace.find(byte) != kSpace.npos;
    const bool skips_space = phase_ == Phase::before || phase_ == Phase::after_call;
    line_ends_ = byte == '\n' ? line_ends_ + 1 : 0;
    if (phase_ == Phase::over || (skips_space && tail_.empty() && is_space)) return;
    if (tail_.size() == kTailBytes) tail_.erase(0, 1);
    tail_ += byte;
    const auto is_at = [&](std::string_view marker) { return !marker.empty() && tail_.ends_with(marker); };
    if (phase_ == Phase::before) {
      if (tail_ == terms_->markers.open) phase_ = Phase::reasoning;
      if (!terms_->markers.open.starts_with(tail_)) phase_ = Phase::over;
      return;
    }
    is_empty_ &= is_space;
    if (phase_ == Phase::closed) {
      if (is_at(terms_->call_start)) phase_ = Phase::over;  // arguments may hold any text
    } else if (is_at(terms_->markers.close)) {
      phase_ = Phase::over;
    } else if (is_at(terms_->call_start)) {
      phase_ = Phase::call;
    } else if (phase_ == Phase::call && is_at(terms_->call_end)) {
      phase_ = Phase::after_call;
      tail_.clear();
    } else if (phase_ == Phase::after_call && !terms_->call_start.starts_with(tail_) &&
               !terms_->markers.close.starts_with(tail_)) {
      phase_ = Phase::reasoning;
    }
  }

  void close_if_spent() {
    if (phase_ != Phase::reasoning || spent_ < terms_->budget || utf8::complete_length(tail_) != tail_.size()) return;
    const int wanted = is_empty_ ? terms_->ending.in_empty_thought : terms_->ending.before;
    phase_ = Phase::closing;
    closing_ = terms_->closings[std::max(wanted - line_ends_, 0)];
  }

  std::shared_ptr<const BudgetTerms> terms_;
  std::shared_ptr<const Constraint> inner_;
  bool is_bound_;
  Phase phase_ = Phase::before;
  std::string tail_;                // the latest bytes
  int line_ends_ = 0;               // at the end of the text
  bool is_empty_ = true;            // the thought is only whitespace
  int spent_ = 0;                   // tokens of reasoning
  std::span<const Token> closing_;  // what is left of it
};

std::string closing_text(const ReplyPlan& plan) {
  std::string text(plan.reasoning.close);
  // A model that is left to choose the next channel could go on reasoning, but one with tools needs the choice.
  if (const MessageFormat* messages = plan.format->messages)
    text.append(MessageFormat::kNextMessage).append(plan.tools.empty() ? messages->answer : "");
  return text;
}

// Without the space that some tokenizers put before a text.
void append_tokens(std::vector<Token>& tokens, const std::string& text, const Tokenizer& tokenizer) {
  for (const Token token : tokenizer.encode(text, {.add_special = false})) {
    if (tokenizer.piece(token) != " " || text.find(' ') != text.npos) tokens.push_back(token);
  }
}

}  // namespace

std::shared_ptr<const Constraint> limit_reasoning(std::shared_ptr<const Constraint> inner, const ReplyPlan& plan,
                                                  int budget, std::shared_ptr<const Tokenizer> tokenizer) {
  if (plan.skips_reasoning) budget = 0;
  if (budget < 0 || !plan.may_reason()) return inner;
  BudgetTerms terms{std::move(tokenizer), plan.reasoning, plan.thought_ending, "", plan.format->closer, budget};
  for (int line_ends = 0; line_ends <= kMaxThoughtLineEnds; ++line_ends) {
    std::vector<Token>& closing = terms.closings.emplace_back();
    append_tokens(closing, std::string(line_ends, '\n'), *terms.tokenizer);
    append_tokens(closing, closing_text(plan), *terms.tokenizer);
    if (closing.empty()) return inner;  // a vocabulary that cannot spell the marker
    append_tokens(closing, std::string(plan.thought_ending.after, '\n'), *terms.tokenizer);
  }
  if (!plan.format->messages) {
    if (!plan.tools.empty() && !plan.is_bound) terms.call_start = plan.format->call_start;
    for (const std::string_view marker : {plan.reasoning.open, plan.reasoning.close}) {
      std::vector<Token> tokens;
      append_tokens(tokens, std::string(marker), *terms.tokenizer);
      if (tokens.size() == 1) terms.marker_tokens.push_back(tokens[0]);
    }
  }
  return std::make_shared<Budget>(std::make_shared<const BudgetTerms>(std::move(terms)), std::move(inner), plan);
}

}  // namespace hunch::text
