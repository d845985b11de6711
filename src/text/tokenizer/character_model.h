#pragma once

#include <array>
#include <optional>

#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/joinable_pairs.h"
#include "text/tokenizer/merger.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/word_cache.h"

namespace hunch::text {

// What the models that merge whole characters share. They spell a space as U+2581, and a character that is no token as
// bytes.
class CharacterModel : public SubwordModel {
 public:
  void decode(std::string_view spelling, std::string& bytes) const final { append_with_spaces(spelling, bytes); }

 protected:
  static constexpr std::string_view kSpace = gguf::tokenizer_keys::kSpaceMark;

  // The state of one `encode`.
  struct Run {
    const Vocabulary& vocabulary;
    std::vector<Token>& tokens;
    WordCache cache;
    Merger merger;
    std::vector<Symbol> symbols;  // of the present word
    std::vector<size_t> offsets;  // of its characters, and of its end
  };

  explicit CharacterModel(const Vocabulary& vocabulary);

  // Tells of a spelling that merging can give, beside the tokens.
  void allow(std::string_view spelling) { pairs_.allow(spelling); }
  // `text` has its spaces spelled.
  void encode_text(std::string_view text, Run& run) const;

  virtual Symbol non_token_symbol(std::string_view character) const = 0;
  // Merges run.symbols, which are the characters of `word`.
  virtual void merge(std::string_view word, Run& run) const = 0;
  // For a byte without a token such as <0x0A>.
  virtual void emit_unnamed(char byte, Run& run) const = 0;

 private:
  void encode_word(std::string_view word, Run& run) const;

  JoinablePairs pairs_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace hunch::text
