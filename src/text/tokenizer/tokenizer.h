#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gguf/metadata.h"
#include "hunch/types.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/roles.h"
#include "text/tokenizer/special_tokens.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

struct EncodeOptions {
  bool add_special = true;    // add BOS and EOS where the vocabulary asks for them
  bool parse_special = true;  // read control tokens in the text; user-defined ones are always read
};

// Converts between text and ids: as the model's own tokenizer does for a file that hunch converted, and as llama.cpp
// does for any other. Immutable and thread-safe. It keeps no reference to the metadata. Views last as long as the
// tokenizer, and every Token argument must be in [0, size()).
class Tokenizer {
 public:
  // Throws `unsupported` for another tokenizer type or pre-tokenizer, and `bad_file` for a broken vocabulary.
  explicit Tokenizer(const gguf::Metadata& metadata);
  // Throws as that does for the type and the pre-tokenizer, without the time that a vocabulary takes.
  static void check_kind(const gguf::Metadata& metadata);

  int size() const { return vocabulary_.size(); }

  // Takes any bytes. A special token that `veto` refuses is encoded as plain text.
  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}, const SpecialVeto& veto = {}) const;

  // A whole text, as raw bytes. It may drop spaces, so a reply that streams must use `piece`.
  std::string decode(std::span<const Token> tokens, bool with_markers) const;

  // The raw bytes that the token adds to a reply, which may be part of a character. Empty for a control token.
  std::string_view piece(Token token) const { return pieces_[token]; }
  std::string_view piece_or_marker(Token token) const;
  // The piece as it is in every file of the model, whoever converted it, for telling whether two vocabularies are one.
  std::string_view portable_piece(Token token) const {
    return roles_.only_looks_like_marker(token) ? "" : piece(token);
  }
  // The vocabulary's spelling, such as "<|im_end|>" or "Ġthe".
  std::string_view text(Token token) const { return vocabulary_.text(token); }
  TokenType type(Token token) const { return vocabulary_.type(token); }

  bool ends_generation(Token token) const { return roles_.ends_generation(token); }
  const std::set<Token>& stop_set() const { return roles_.stop_set(); }
  std::optional<Token> token_for(Role role) const { return roles_.token_for(role); }
  std::optional<Token> added_bos() const { return added_bos_; }
  // The tokens that sampling must never pick.
  std::span<const Token> suppressed() const { return suppressed_; }
  // What is odd about the file, for the user.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  Vocabulary vocabulary_;
  Roles roles_;
  std::variant<SpecialTokens, AddedTokens> specials_;
  std::unique_ptr<const SubwordModel> model_;
  StringTable pieces_;
  std::optional<Token> added_bos_;
  std::optional<Token> added_eos_;
  bool adds_space_ = false;
  bool marks_start_ = false;
  bool cleans_spaces_ = false;
  std::vector<Token> suppressed_;
  std::vector<std::string> warnings_;
};

}  // namespace hunch::text
