#include <array>

#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/word_cache.h"

namespace hunch::text {
namespace {

void drop_non_joiners(std::vector<Char>& chars) {
  size_t kept = 0;
  char32_t before = 0;
  for (const Char c : chars) {
    if (c.code_point != 0x200c || (before != '[' && before != '<')) chars[kept++] = c;
    before = c.code_point;
  }
  chars.resize(kept);
}

class ByteBpe final : public SubwordModel {
 public:
  ByteBpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary, const Pretokenizer& pretokenizer)
      : pretokenizer_(pretokenizer), merges_(metadata, vocabulary) {
    for (int byte = 0; byte < 256; ++byte)
      symbol_of_byte_[byte] = merges_.symbol_for(spell_bytes(std::string(1, static_cast<char>(byte))), vocabulary);
  }

  void encode(const Fragment& fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const override {
    WordCache cache(fragment.text.size(), tokens);
    Scratch scratch;
    std::vector<Char> chars = decode_chars(fragment.text);
    if (pretokenizer_.has(Pretokenizer::kDropsNonJoiners)) drop_non_joiners(chars);
    pretokenizer_.split(chars, [&](Chars word) {
      write_utf8(word, scratch.bytes);
      cache.append(scratch.bytes, [&] { encode_word(vocabulary, scratch, tokens); });
    });
  }

  void decode(std::string_view spelling, std::string& bytes) const override { append_spelled_bytes(spelling, bytes); }

 private:
  struct Scratch {
    Merger merger;
    std::string bytes;  // of the present word
    std::vector<Symbol> symbols;
  };

  void encode_word(const Vocabulary& vocabulary, Scratch& scratch, std::vector<Token>& tokens) const {
    if (pretokenizer_.has(Pretokenizer::kWholeWords)) {
      if (const auto token = vocabulary.find(spell_bytes(scratch.bytes))) return tokens.push_back(*token);
    }
    std::vector<Symbol>& symbols = scratch.symbols;
    symbols.clear();
    for (const char byte : scratch.bytes) symbols.push_back(symbol_of_byte_[static_cast<uint8_t>(byte)]);
    scratch.merger.merge(symbols,
                         [&](int left, int right, int /*end*/) { return merges_.find(symbols[left], symbols[right]); });
    for (const Symbol symbol : symbols) {
      if (symbol != Merger::kAbsorbed) emit(symbol, vocabulary, tokens);
    }
  }

  void emit(Symbol symbol, const Vocabulary& vocabulary, std::vector<Token>& tokens) const {
    if (symbol < vocabulary.size()) return tokens.push_back(symbol);
    // As in llama.cpp, these are the bytes of the spelling and not of the text, and those without a token are dropped.
    for (const char& byte : merges_.non_tokens()[symbol - vocabulary.size()]) {
      if (const auto token = vocabulary.find({&byte, 1})) tokens.push_back(*token);
    }
  }

  Pretokenizer pretokenizer_;
  MergeTable merges_;
  std::array<Symbol, 256> symbol_of_byte_{};
};

}  // namespace

std::unique_ptr<const SubwordModel> load_byte_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                  const Pretokenizer& pretokenizer) {
  return std::make_unique<ByteBpe>(metadata, vocabulary, pretokenizer);
}

}  // namespace hunch::text
