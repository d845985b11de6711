#pragma once

#include <map>
#include <span>
#include <vector>

#include "graph/stage.h"

namespace hunch {

inline constexpr const char* kLogits = "logits";

// A row of logits, or a part of it that has the best.
struct Scores {
  std::span<const float> values;
  std::span<const Token> tokens;  // empty for a whole row

  Token token(int index) const { return tokens.empty() ? index : tokens[index]; }
};

// A head's answer. A large tree's logits take longer to copy from a GPU than to compute, and few rows are needed whole.
// Use it before that head's next pass.
class Logits {
 public:
  // What drafters read of a row: enough for the sampler's noise to find its winner among them.
  static constexpr int kShortlist = 16;

  Logits() = default;
  explicit Logits(Values answer) : lists_(std::move(answer.shortlists)) {
    if (!lists_) rows_ = std::move(answer.blocks.at(kLogits));
  }

  int count() const { return lists_ ? lists_->values.count() : rows_.count(); }

  Scores best(int index) const {
    if (!lists_) return {rows_.row(index)};
    const size_t width = lists_->values.width;
    return {lists_->values.row(index), std::span(lists_->tokens).subspan(index * width, width)};
  }

  std::span<const float> row(int index) const {
    if (!lists_) return rows_.row(index);
    if (!fetched_.contains(index)) fetched_[index] = lists_->fetch(index);
    return fetched_[index];
  }

 private:
  std::optional<Shortlists> lists_;
  Rows rows_;
  mutable std::map<int, std::vector<float>> fetched_;
};

}  // namespace hunch
