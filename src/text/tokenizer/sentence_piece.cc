#include <bit>

#include "text/tokenizer/character_model.h"

namespace hunch::text {
namespace {

// Falls as the score rises, and is equal for equal scores.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0f);  // the sum turns -0 into 0
  return std::min(bits >> 31 != 0 ? bits : 0x7fffffff - bits, Join::kNever - 1);
}

std::vector<uint32_t> read_ranks(const gguf::Metadata& metadata, int token_count) {
  constexpr std::string_view kKey = "tokenizer.ggml.scores";
  std::vector<uint32_t> ranks(token_count, rank_of(0));
  const auto read = [&](const auto& scores) {
    if (scores.size() < token_count)
      fail(ErrorKind::bad_file, "{} has {} entries for {} tokens", kKey, scores.size(), token_count);
    for (Token token = 0; token < token_count; ++token) ranks[token] = rank_of(static_cast<float>(scores[token]));
  };
  if (const auto entry = metadata.entries().find(kKey); entry != metadata.entries().end()) {
    const bool are_integers = std::holds_alternative<gguf::Value::Integers>(entry->second.items);
    are_integers ? read(*metadata.integers(kKey)) : read(*metadata.reals(kKey));
  }
  return ranks;
}

class SentencePiece final : public CharacterModel {
 public:
  SentencePiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary, bool adds_space)
      : CharacterModel(vocabulary), ranks_(read_ranks(metadata, vocabulary.size())), adds_space_(adds_space) {}

  // A fragment starts the text or follows a special token, so each one gets the space.
  void encode(const Fragment& fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const override {
    std::string text(adds_space_ ? kSpace : "");
    for (const char byte : fragment.text) byte == ' ' ? text += kSpace : text += byte;
    Run run{vocabulary, tokens, WordCache(text.size(), tokens)};
    encode_text(text, run);
  }

 private:
  Symbol non_token_symbol(std::string_view /*character*/) const override { return static_cast<Symbol>(ranks_.size()); }

  void merge(std::string_view word, Run& run) const override {
    run.merger.merge(run.symbols, [&](int left, int /*right*/, int end) {
      const auto token = run.vocabulary.find(word.substr(run.offsets[left], run.offsets[end] - run.offsets[left]));
      return token ? Join{ranks_[*token], *token} : Join();
    });
  }

  void emit_unnamed(char byte, Run& run) const override {
    const std::optional<Token> token = run.vocabulary.find({&byte, 1});
    if (!token) {
      fail(ErrorKind::invalid_argument, "the vocabulary cannot spell the text's byte 0x{:02X}",
           static_cast<uint8_t>(byte));
    }
    run.tokens.push_back(*token);
  }

  std::vector<uint32_t> ranks_;
  bool adds_space_;
};

}  // namespace

std::unique_ptr<const SubwordModel> load_sentence_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                        bool adds_space) {
  return std::make_unique<SentencePiece>(metadata, vocabulary, adds_space);
}

}  // namespace hunch::text
