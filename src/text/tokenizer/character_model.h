#pragma once

#include <array>
#include <bitset>
#include <optional>

#include "text/tokenizer/merger.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/word_cache.h"

namespace hunch::text {

// What the models that merge whole characters share. They spell a space as U+2581, and a character that is no token as
// bytes.
//
// They have no pre-tokenizer, and merging a long text as one word would be slow. But nothing joins across two
// characters that no spelling has side by side, so the text can be cut there, which is at nearly every space.
class CharacterModel : public SubwordModel {
 public:
  void decode(std::string_view spelling, std::string& bytes) const final;

 protected:
  static constexpr std::string_view kSpace = "\u2581";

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
  void allow(std::string_view spelling);
  // `text` has its spaces spelled, and outlives `run`.
  void encode_text(std::string_view text, Run& run) const;

  virtual Symbol non_token_symbol(std::string_view character) const = 0;
  // Merges run.symbols, which are the characters of `word`.
  virtual void merge(std::string_view word, Run& run) const = 0;
  // For a byte without a token such as <0x0A>.
  virtual void emit_unnamed(char byte, Run& run) const = 0;

 private:
  static constexpr size_t kPairBits = 1 << 22;

  void encode_word(std::string_view word, Run& run) const;

  std::bitset<kPairBits> pairs_;  // by hash; a collision only forgoes a cut
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace hunch::text
