#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// What decoding needs to know about tokens.
struct TokenTable {
  int size;
  std::function<std::string_view(Token)> piece;
  std::function<bool(Token)> ends_generation;
  std::function<std::vector<Token>(std::string_view)> encode;  // plain text, with no special token
  std::function<std::string_view(Token)> marker;               // the text of a control token

  // The token that `text` would start with in the middle of a reply, or -1.
  Token leading_token(std::string_view text) const {
    const std::vector<Token> alone = encode(text);
    if (!alone.empty() && text.starts_with(piece(alone[0]))) return alone[0];
    // Some vocabularies put a space before a whole text.
    const std::vector<Token> tokens = encode("\n" + std::string(text));
    for (size_t i = 1; i < tokens.size(); ++i) {
      if (piece(tokens[i - 1]).ends_with('\n')) return tokens[i];
    }
    return -1;
  }
};

}  // namespace hunch
