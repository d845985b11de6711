#include "runtime/token_table.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/utf8.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// Implements TokenTable::encode: tokenizes text that continues other text, so without the space that some tokenizers
// add at the start.
class ContinuationEncoder {
 public:
  explicit ContinuationEncoder(const text::Tokenizer& tokenizer) : tokenizer_(tokenizer) {
    byte_tokens_.fill(-1);
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (const std::string_view piece = tokenizer.piece(token); piece.size() == 1)
        byte_tokens_[static_cast<uint8_t>(piece[0])] = token;
    }
    const std::vector<Token> probe = tokenizer.encode("a", kPlain);
    adds_space_ = !probe.empty() && tokenizer.piece(probe[0]).starts_with(' ');
  }

  std::vector<Token> operator()(std::string_view text) const {
    std::vector<Token> tokens;
    size_t start = 0;
    // Tokenizers replace the bytes of a broken character, and a token may end inside one.
    for (size_t at = 0; at < text.size();) {
      const utf8::Decoded next = utf8::decode(text.substr(at));
      if (next.status == utf8::Decoded::Status::valid) {
        at += next.length;
        continue;
      }
      append_valid(text.substr(start, at - start), tokens);
      if (const Token byte = byte_tokens_[static_cast<uint8_t>(text[at])]; byte >= 0) tokens.push_back(byte);
      start = ++at;
    }
    append_valid(text.substr(start), tokens);
    return tokens;
  }

 private:
  static constexpr text::EncodeOptions kPlain{.add_special = false, .parse_special = false};
  static constexpr char kAnchor = '\x01';  // put first, it takes the added space, and merges with nothing

  void append_valid(std::string_view text, std::vector<Token>& tokens) const try {
    if (text.empty()) return;
    const std::vector<Token> cut = tokenizer_.encode(adds_space_ ? kAnchor + std::string(text) : text, kPlain);
    const auto is_anchor = [&](Token token) { return tokenizer_.piece(token).ends_with(kAnchor); };
    const auto anchor = adds_space_ ? std::ranges::find_if(cut, is_anchor) : cut.end();
    tokens.insert(tokens.end(), anchor == cut.end() ? cut.begin() : anchor + 1, cut.end());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): text that the vocabulary cannot spell costs only drafts
  }

  const text::Tokenizer& tokenizer_;
  std::array<Token, 256> byte_tokens_{};
  bool adds_space_;
};

}  // namespace

TokenTable token_table_of(const Model& model) {
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  return {.size = tokenizer.size(),
          .piece = [&tokenizer](Token token) { return tokenizer.piece(token); },
          .ends_generation = [&tokenizer](Token token) { return tokenizer.ends_generation(token); },
          .encode = ContinuationEncoder(tokenizer),
          .marker = [&tokenizer](Token token) { return tokenizer.piece_or_marker(token); }};
}

void suppress_tokens(const Model& model, Sampling& sampling) {
  for (const Token token : model.parts().tokenizer.suppressed())
    sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
}

}  // namespace hunch
