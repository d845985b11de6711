#include "text/tokenizer/byte_bpe.h"

#include <array>
#include <map>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/pretokenizer.h"

namespace hunch::text {
namespace {

constexpr auto kByteOfLetter = [] {
  std::array<int, 0x100 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < kLetterOfByte.size(); ++byte) bytes[kLetterOfByte[byte]] = byte;
  return bytes;
}();

// A symbol is a token's id. A byte or a merge whose spelling is no token gets a symbol past the vocabulary's end.
class ByteBpe final : public SubwordModel {
 public:
  ByteBpe(Pretokenizer pretokenizer, const gguf::Value::Strings& merges, const Vocabulary& vocabulary)
      : pretokenizer_(pretokenizer), merges_(merges.size()) {
    std::map<std::string, Symbol> non_token_symbols;
    const auto symbol_of = [&](const std::string& spelling) {
      if (const auto token = vocabulary.find(spelling)) return *token;
      const auto [entry, is_new] = non_token_symbols.emplace(spelling, vocabulary.size() + non_token_symbols.size());
      if (is_new) non_token_spellings_.push_back(spelling);
      return entry->second;
    };
    for (int byte = 0; byte < 256; ++byte) {
      symbol_of_byte_[byte] = symbol_of(spell_bytes(std::string(1, static_cast<char>(byte))));
    }
    for (int32_t rank = 0; rank < merges.size(); ++rank) {
      const size_t space = merges[rank].find(' ', 1);
      if (space == std::string::npos) continue;  // names no pair, so it can never apply
      const std::string left = merges[rank].substr(0, space);
      const std::string right = merges[rank].substr(space + 1);
      merges_.add({symbol_of(left), symbol_of(right), rank, symbol_of(left + right)});
    }
  }

  void encode(std::string_view fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const override {
    Merger merger(merges_);
    std::string bytes;
    std::vector<Symbol> symbols;
    pretokenizer_.split(decode_chars(fragment), [&](Chars word) {
      bytes.clear();
      for (const Char c : word) utf8::append(bytes, c.code_point);
      if (pretokenizer_.whole_word_first) {
        if (const auto token = vocabulary.find(spell_bytes(bytes))) return tokens.push_back(*token);
      }
      symbols.clear();
      for (const char byte : bytes) symbols.push_back(symbol_of_byte_[static_cast<uint8_t>(byte)]);
      merger.merge(symbols);
      for (const Symbol symbol : symbols) emit(symbol, vocabulary, tokens);
    });
  }

  std::string decode(std::string_view spelling) const override {
    std::string bytes;
    while (!spelling.empty()) {
      const utf8::Decoded letter = utf8::decode(spelling);
      if (letter.code_point < kByteOfLetter.size() && kByteOfLetter[letter.code_point] >= 0) {
        bytes += static_cast<char>(kByteOfLetter[letter.code_point]);
      } else {
        bytes += spelling.substr(0, letter.length);  // added tokens are sometimes stored as plain text
      }
      spelling.remove_prefix(letter.length);
    }
    return bytes;
  }

  bool adds_bos() const override { return pretokenizer_.adds_bos; }

 private:
  void emit(Symbol symbol, const Vocabulary& vocabulary, std::vector<Token>& tokens) const {
    if (symbol < vocabulary.size()) return tokens.push_back(symbol);
    // As in llama.cpp, these are the bytes of the spelling and not of the text, and those without a token are dropped.
    for (const char& byte : non_token_spellings_[symbol - vocabulary.size()]) {
      if (const auto token = vocabulary.find({&byte, 1})) tokens.push_back(*token);
    }
  }

  Pretokenizer pretokenizer_;
  MergeTable merges_;
  std::array<Symbol, 256> symbol_of_byte_{};
  StringTable non_token_spellings_;
};

}  // namespace

std::unique_ptr<const SubwordModel> load_byte_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const Pretokenizer pretokenizer = Pretokenizer::named(metadata.string("tokenizer.ggml.pre").value_or("default"));
  const auto* merges = metadata.strings("tokenizer.ggml.merges");
  if (!merges) fail(ErrorKind::bad_file, "tokenizer.ggml.merges is missing");
  return std::make_unique<ByteBpe>(pretokenizer, *merges, vocabulary);
}

}  // namespace hunch::text
