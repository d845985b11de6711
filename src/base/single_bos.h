#pragma once

#include <span>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// Whether a text that starts with BOS got a second one. `of_no_text` is what the tokenizer adds by itself.
inline bool has_doubled_bos(std::span<const Token> tokens, std::span<const Token> of_no_text) {
  return !of_no_text.empty() && tokens.size() > of_no_text.size() && tokens[0] == of_no_text[0] &&
         tokens[1] == tokens[0];
}

// No model was trained on two, and they make its replies worse.
inline std::vector<Token> with_single_bos(std::vector<Token> tokens, std::span<const Token> of_no_text) {
  if (has_doubled_bos(tokens, of_no_text)) tokens.erase(tokens.begin());
  return tokens;
}

}  // namespace hunch
