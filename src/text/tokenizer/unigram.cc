#include <algorithm>
#include <cmath>
#include <limits>

#include "base/utf8.h"
#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/piece_table.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/word_cache.h"
#include "text/tokenizer/word_splitter.h"

namespace hunch::text {
namespace {

constexpr float kUnknownPenalty = 10;  // below the rarest piece, as in SentencePiece

// Cuts a text into the pieces with the highest sum of scores, by Viterbi's algorithm.
class Unigram : public SubwordModel {
 public:
  void decode(std::string_view spelling, std::string& bytes) const override { append_with_spaces(spelling, bytes); }

 protected:
  // The last piece of the best way to spell the text up to some byte.
  struct Ending {
    double score = 0;  // of the whole way
    Token token = 0;
    uint32_t length = 0;  // 0 until a way is known
  };

  Unigram(const gguf::Metadata& metadata, const Vocabulary& vocabulary, Token unknown, bool is_converted)
      : pieces_(metadata, vocabulary, [](std::string_view spelling) { return spelling; }), unknown_(unknown) {
    using gguf::tokenizer_keys::kExactScores;
    const char* key = is_converted && metadata.reals(kExactScores) != nullptr ? kExactScores : "tokenizer.ggml.scores";
    const auto* scores = metadata.reals(key);
    if (scores == nullptr || std::ssize(*scores) < vocabulary.size())
      fail(ErrorKind::bad_file, "{} must have an entry for each of the {} tokens", key, vocabulary.size());
    double lowest = 0;
    for (const Token token : pieces_.tokens) {
      const double score = !is_converted && vocabulary.type(token) == TokenType::user_defined ? 0 : (*scores)[token];
      if (!(std::abs(score) <= std::numeric_limits<float>::max()))
        fail(ErrorKind::bad_file, "the score of token {} is not finite", token);
      scores_.push_back(score);
      lowest = std::min(lowest, score);
    }
    unknown_score_ = is_converted ? lowest - kUnknownPenalty : static_cast<float>(lowest) - kUnknownPenalty;
  }

  // `best` is scratch. Of two ways with one score, that with the longer last piece wins.
  void append_pieces(std::string_view text, std::vector<Ending>& best, std::vector<Token>& tokens) const {
    best.assign(text.size() + 1, {});
    for (size_t at = 0; at < text.size();) {
      const auto offer = [&](Token token, size_t length, double score) {
        const Ending ending{best[at].score + score, token, static_cast<uint32_t>(length)};
        if (Ending& known = best[at + length]; known.length == 0 || ending.score > known.score) known = ending;
      };
      const size_t character = utf8::decode(text.substr(at)).length;
      bool is_piece = false;  // the character alone
      const PrefixTable& spellings = pieces_.spellings;
      for (int index = spellings.longest_at_start(text.substr(at)); index != PrefixTable::kNone;
           index = spellings.next_shorter(index)) {
        offer(pieces_.tokens[index], spellings.length(index), scores_[index]);
        is_piece = is_piece || spellings.length(index) == character;
      }
      if (!is_piece) offer(unknown_, character, unknown_score_);
      at += character;
    }
    const auto first = std::ssize(tokens);
    for (size_t end = text.size(); end > 0; end -= best[end].length) {
      const bool repeats_unknown =
          best[end].token == unknown_ && std::ssize(tokens) > first && tokens.back() == unknown_;
      if (!repeats_unknown) tokens.push_back(best[end].token);
    }
    std::reverse(tokens.begin() + first, tokens.end());
  }

 private:
  PieceTable pieces_;
  std::vector<double> scores_;  // by the index in `pieces_`
  Token unknown_;
  double unknown_score_ = 0;
};

// Hugging Face's tokenizers cuts each of the pre-tokenizer's words apart.
class TokenizersUnigram final : public Unigram {
 public:
  TokenizersUnigram(const gguf::Metadata& metadata, const Vocabulary& vocabulary, Token unknown)
      : Unigram(metadata, vocabulary, unknown, /*is_converted=*/true), splitter_(metadata) {}

  void encode(const Fragment& fragment, const Vocabulary& /*vocabulary*/, std::vector<Token>& tokens) const override {
    WordCache cache(fragment.text.size(), tokens);
    std::vector<Ending> best;
    splitter_.split(fragment,
                    [&](std::string_view word) { cache.append(word, [&] { append_pieces(word, best, tokens); }); });
  }

 private:
  WordSplitter splitter_;
};

// llama.cpp normalizes as SentencePiece does, and cuts the whole text at once.
class SentencePieceUnigram final : public Unigram {
 public:
  SentencePieceUnigram(const gguf::Metadata& metadata, const Vocabulary& vocabulary, Token unknown)
      : Unigram(metadata, vocabulary, unknown, /*is_converted=*/false),
        adds_space_(metadata.flag("tokenizer.ggml.add_space_prefix").value_or(false)),
        joins_spaces_(metadata.flag(gguf::tokenizer_keys::kRemovesExtraSpaces).value_or(false)) {
    std::vector<std::string> steps = {"PrecompiledLongest"};
    if (metadata.flag("tokenizer.ggml.normalizer.nfc").value_or(false)) steps.insert(steps.begin(), "NFC");
    normalizer_ = Normalizer(steps, CharacterMap::read(metadata));
  }

  void encode(const Fragment& fragment, const Vocabulary& /*vocabulary*/, std::vector<Token>& tokens) const override {
    std::vector<Ending> best;
    append_pieces(with_marks(normalizer_.apply(fragment.text)), best, tokens);
  }

 private:
  std::string with_marks(std::string_view text) const {
    std::string marked;
    bool owes_mark = adds_space_ || joins_spaces_;  // to the next word
    for (const char byte : text) {
      if (byte == ' ' && joins_spaces_) {
        owes_mark = true;
      } else if (byte == ' ') {
        marked += gguf::tokenizer_keys::kSpaceMark;
      } else {
        if (std::exchange(owes_mark, false)) marked += gguf::tokenizer_keys::kSpaceMark;
        marked += byte;
      }
    }
    return marked;
  }

  Normalizer normalizer_;
  bool adds_space_;
  bool joins_spaces_;
};

}  // namespace

std::unique_ptr<const SubwordModel> load_unigram(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                 Token unknown) {
  if (metadata.string(gguf::tokenizer_keys::kMergeOrder))
    return std::make_unique<TokenizersUnigram>(metadata, vocabulary, unknown);
  return std::make_unique<SentencePieceUnigram>(metadata, vocabulary, unknown);
}

}  // namespace hunch::text
