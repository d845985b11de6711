#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// Says whether the spelling of `token` at byte `offset` of the text must stay plain text. May be empty.
using SpecialVeto = std::function<bool(Token token, size_t offset)>;

// A special token, or the text between two. It views the text that was cut, and is never empty.
struct Fragment {
  std::string_view text;
  std::optional<Token> special;
};

// The control, unknown and user-defined tokens, which are found in the raw text before anything else. Immutable.
class SpecialTokens {
 public:
  SpecialTokens() = default;
  explicit SpecialTokens(const Vocabulary& vocabulary);

  // Where two specials overlap, the longer wins, not the leftmost. Without `parse_control`, only user-defined ones cut.
  std::vector<Fragment> cut(std::string_view text, bool parse_control, const SpecialVeto& veto) const;

 private:
  struct Special {
    std::string text;
    Token token;
    bool user_defined;
  };

  std::vector<Special> specials_;  // longest first
};

}  // namespace hunch::text
