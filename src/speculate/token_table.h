#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// What decoding and drafting need to know about a vocabulary.
struct TokenTable {
  int size;
  std::function<std::string_view(Token)> piece;
  std::function<bool(Token)> ends_generation;
  // Any bytes, as they would be cut in the middle of a reply: with no control token, and no added space.
  std::function<std::vector<Token>(std::string_view)> encode;
  std::function<std::string_view(Token)> marker;  // the text of a control token

  // The token that `text` would start with in the middle of a reply, or -1.
  Token leading_token(std::string_view text) const {
    const std::vector<Token> tokens = encode(text);
    return !tokens.empty() && !piece(tokens[0]).empty() && text.starts_with(piece(tokens[0])) ? tokens[0] : -1;
  }
};

}  // namespace hunch
