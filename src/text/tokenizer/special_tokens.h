#pragma once

#include <bitset>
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
  SpecialTokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  // Where two specials overlap, the longer wins, not the leftmost. Without `parse_control`, only user-defined ones cut.
  // The text is scanned once, however many specials there are.
  std::vector<Fragment> cut(std::string_view text, bool parse_control, const SpecialVeto& veto) const;

 private:
  static constexpr int kNone = -1;

  struct Special {
    std::string text;
    Token token;
    bool user_defined;
    int turn;            // its place in the order of cutting
    int prefix = kNone;  // the longest other special that it starts with
    bool strips_left = false;
    bool strips_right = false;
  };

  void set_strip_flags(const gguf::Metadata& metadata);
  // The longest special that `text` starts with, among `candidate` and its prefixes.
  int longest_prefix(std::string_view text, int candidate) const;
  int longest_at_start(std::string_view text) const;

  std::vector<Special> specials_;  // by text
  std::bitset<1 << 16> openings_;  // the first two bytes of each
};

}  // namespace hunch::text
