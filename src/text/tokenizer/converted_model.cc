#include <array>
#include <optional>

#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/joinable_pairs.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/word_cache.h"
#include "text/tokenizer/word_splitter.h"

namespace hunch::text {
namespace {

// The BPE model of Hugging Face's tokenizers. Unlike llama.cpp's, it settles a character that is no token before it
// merges: as bytes, as the unknown token, or by dropping it.
class TokenizersBpe final : public SubwordModel {
 public:
  TokenizersBpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : splitter_(metadata),
        merges_(metadata, vocabulary),
        is_byte_level_(metadata.string("tokenizer.ggml.model") == "gpt2"),
        ignores_merges_(metadata.flag(gguf::tokenizer_keys::kIgnoreMerges).value_or(false)),
        fuses_unknown_(metadata.flag(gguf::tokenizer_keys::kFuseUnknown).value_or(false)) {
    if (metadata.integer(gguf::tokenizer_keys::kUnknownId))
      unknown_ = metadata.bounded(gguf::tokenizer_keys::kUnknownId, 0, vocabulary.size() - 1);
    const bool falls_back = metadata.flag(gguf::tokenizer_keys::kByteFallback).value_or(false);
    bool spells_everything = falls_back;
    for (int value = 0; falls_back && value < 256; ++value) {
      const auto byte = static_cast<char>(value);
      byte_tokens_[value] = vocabulary.find(byte_name(byte));
      spells_everything = spells_everything && (byte_tokens_[value] || (value < 0x80 && vocabulary.find({&byte, 1})));
    }
    if (is_byte_level_ || ignores_merges_ || !spells_everything) return;
    pairs_ = std::make_unique<JoinablePairs>();
    for (Token token = 0; token < vocabulary.size(); ++token) pairs_->allow(vocabulary.text(token));
  }

  void encode(const Fragment& fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const override {
    WordCache cache(fragment.text.size(), tokens);
    Merger merger;
    const auto encode_part = [&](std::string_view part) {
      cache.append(part, [&] {
        encode_word(splitter_.leaves_bytes_to_spell() ? spell_bytes(part) : part, vocabulary, merger, tokens);
      });
    };
    splitter_.split(fragment, [&](std::string_view word) {
      pairs_ ? pairs_->for_each_part(word, encode_part) : encode_part(word);
    });
  }

  void decode(std::string_view spelling, std::string& bytes) const override {
    is_byte_level_ ? append_spelled_bytes(spelling, bytes) : append_with_spaces(spelling, bytes);
  }

 private:
  void encode_word(std::string_view word, const Vocabulary& vocabulary, Merger& merger,
                   std::vector<Token>& tokens) const {
    if (const auto whole = ignores_merges_ ? vocabulary.find(word) : std::nullopt;
        whole && vocabulary.type(*whole) == TokenType::normal) {
      return tokens.push_back(*whole);
    }
    const auto first = std::ssize(tokens);
    append_characters(word, vocabulary, tokens);
    const std::span symbols = std::span(tokens).subspan(first);
    merger.merge(symbols, [&](int left, int right, int /*end*/) {
      const Join join = merges_.find(symbols[left], symbols[right]);
      return join.joined < vocabulary.size() ? join : Join();
    });
    tokens.erase(std::remove(tokens.begin() + first, tokens.end(), Merger::kAbsorbed), tokens.end());
  }

  void append_characters(std::string_view word, const Vocabulary& vocabulary, std::vector<Token>& tokens) const {
    size_t unknowns = 0;  // that wait for the next character that is a token
    const auto append_unknowns = [&] {
      if (unknown_) tokens.insert(tokens.end(), unknowns, *unknown_);
      unknowns = 0;
    };
    const auto byte_token = [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
    for (size_t offset = 0; offset < word.size();) {
      const std::string_view character = character_at(word, offset);
      offset += character.size();
      if (const auto token = vocabulary.find(character)) {
        append_unknowns();
        tokens.push_back(*token);
      } else if (std::ranges::all_of(character, [&](char byte) { return byte_token(byte).has_value(); })) {
        for (const char byte : character) tokens.push_back(byte_token(byte).value_or(0));
      } else {
        if (!fuses_unknown_) append_unknowns();
        unknowns = 1;
      }
    }
    append_unknowns();
  }

  WordSplitter splitter_;
  MergeTable merges_;
  bool is_byte_level_;
  bool ignores_merges_;
  bool fuses_unknown_;
  std::optional<Token> unknown_;
  std::array<std::optional<Token>, 256> byte_tokens_;
  std::unique_ptr<JoinablePairs> pairs_;  // null where cutting a word could change its ids, or would gain nothing
};

// A tokenizer.model, after the steps that transformers puts in front of it.
class SplitSentencePiece final : public SubwordModel {
 public:
  SplitSentencePiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : splitter_(metadata), pieces_(load_sentence_piece(metadata, vocabulary, /*adds_space=*/false)) {}

  void encode(const Fragment& fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const override {
    splitter_.split(fragment, [&](std::string_view word) { pieces_->encode({word}, vocabulary, tokens); });
  }

  void decode(std::string_view spelling, std::string& bytes) const override { pieces_->decode(spelling, bytes); }

 private:
  WordSplitter splitter_;
  std::unique_ptr<const SubwordModel> pieces_;
};

}  // namespace

std::unique_ptr<const SubwordModel> load_converted_model(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const std::string_view order = metadata.string(gguf::tokenizer_keys::kMergeOrder).value_or("");
  if (order == "rank") return std::make_unique<TokenizersBpe>(metadata, vocabulary);
  if (order == "score") return std::make_unique<SplitSentencePiece>(metadata, vocabulary);
  fail(ErrorKind::unsupported, "{} is '{:.40}', which is not supported", gguf::tokenizer_keys::kMergeOrder, order);
}

}  // namespace hunch::text
