#pragma once

#include <string>
#include <utility>
#include <vector>

#include "gguf/metadata.h"
#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::test {

using Strings = std::vector<std::string>;

// A byte-level vocabulary: the 256 bytes in order, then `extra`, then the results of `merges`.
inline gguf::Metadata tiny_vocabulary(const std::string& pre, const Strings& merges = {},
                                      const std::vector<std::pair<std::string, text::TokenType>>& extra = {}) {
  Strings tokens;
  std::vector<int64_t> types;
  const auto add = [&](const std::string& spelling, text::TokenType type) {
    tokens.push_back(spelling);
    types.push_back(static_cast<int64_t>(type));
  };
  for (int byte = 0; byte < 256; ++byte)
    add(text::spell_bytes(std::string(1, static_cast<char>(byte))), text::TokenType::normal);
  for (const auto& [spelling, type] : extra) add(spelling, type);
  for (std::string merge : merges) add(merge.erase(merge.find(' '), 1), text::TokenType::normal);

  gguf::Metadata metadata;
  metadata.set_string("tokenizer.ggml.model", "gpt2");
  metadata.set_string("tokenizer.ggml.pre", pre);
  metadata.set_strings("tokenizer.ggml.tokens", tokens);
  metadata.set_i32s("tokenizer.ggml.token_type", types);
  metadata.set_strings("tokenizer.ggml.merges", merges);
  return metadata;
}

// The tokens' spellings with a space between them, which no byte-level spelling contains.
inline std::string spelled(const text::Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  std::string result;
  for (const Token token : tokens) result.append(result.empty() ? "" : " ").append(tokenizer.text(token));
  return result;
}

}  // namespace hunch::test
