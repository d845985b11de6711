#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/prefix_table.h"
#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// The tokens that WordPiece or Unigram may cut a word into. Control tokens are never among them. Immutable.
struct PieceTable {
  static constexpr size_t kMaxPieceBytes = 1024;  // bounds the work at each byte of a text

  // `piece_of` gives the text that a token stands for, or an empty one to leave the token out.
  template <class PieceOf>
  PieceTable(const gguf::Metadata& metadata, const Vocabulary& vocabulary, const PieceOf& piece_of) {
    const int count = metadata.bounded(gguf::tokenizer_keys::kPieceCount, 0, vocabulary.size(), vocabulary.size());
    std::vector<std::string> pieces;
    for (Token token = 0; token < count; ++token) {
      if (vocabulary.type(token) != TokenType::normal && vocabulary.type(token) != TokenType::user_defined) continue;
      const std::string_view piece = piece_of(vocabulary.text(token));
      if (piece.size() > kMaxPieceBytes)
        fail(ErrorKind::bad_file, "the text of token {} has more than {} bytes", token, kMaxPieceBytes);
      if (piece.empty()) continue;
      pieces.emplace_back(piece);
      tokens.push_back(token);
    }
    spellings = PrefixTable(std::move(pieces));
  }

  PrefixTable spellings;
  std::vector<Token> tokens;  // by the index in `spellings`
};

}  // namespace hunch::text
