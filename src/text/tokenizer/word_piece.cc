#include <algorithm>
#include <climits>

#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/piece_table.h"
#include "text/tokenizer/subword_model.h"
#include "text/tokenizer/word_splitter.h"

namespace hunch::text {
namespace {

// GGUF puts a space mark before a piece that starts a word, and drops the ## of one that continues a word.
std::string_view as_first_piece(std::string_view spelling) {
  using gguf::tokenizer_keys::kSpaceMark;
  return spelling.starts_with(kSpaceMark) ? spelling.substr(kSpaceMark.size()) : "";
}

// hunch's converter keeps the ## where a space mark follows it, so that the two kinds are never confused.
std::string_view as_later_piece(std::string_view spelling) {
  if (!as_first_piece(spelling).empty()) return "";
  return spelling.starts_with("##\u2581") ? spelling.substr(2) : spelling;
}

// llama.cpp's files hold only two of BertNormalizer's settings, and the older ones none. llama.cpp then assumes lower
// case, which is wrong for a vocabulary with capitalized words.
Normalizer implied_bert_normalizer(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const bool lowers = metadata.flag(gguf::tokenizer_keys::kLowercase).value_or(!vocabulary.find("\u2581The"));
  std::vector<std::string> steps = {"CleanText", "SpaceIdeographs"};
  if (metadata.flag(gguf::tokenizer_keys::kStripAccents).value_or(lowers))
    steps.insert(steps.end(), {"NFD", "StripNonspacingMarks"});
  if (lowers) steps.emplace_back("Lowercase");
  return Normalizer(steps);
}

class WordPiece final : public SubwordModel {
 public:
  WordPiece(const gguf::Metadata& metadata, const Vocabulary& vocabulary, Token unknown, Normalizer normalizer,
            WordSplitter splitter)
      : normalizer_(std::move(normalizer)),
        splitter_(std::move(splitter)),
        first_(metadata, vocabulary, as_first_piece),
        later_(metadata, vocabulary, as_later_piece),
        unknown_(unknown),
        max_characters_(metadata.bounded(gguf::tokenizer_keys::kMaxWordCharacters, 0, INT_MAX, 100)) {}

  void encode(const Fragment& fragment, const Vocabulary& /*vocabulary*/, std::vector<Token>& tokens) const override {
    const std::string text = normalizer_.apply(fragment.text);
    if (text.empty()) return;
    splitter_.split({text, std::nullopt, fragment.starts_text}, [&](std::string_view word) {
      const size_t before = tokens.size();
      if (append_pieces(word, tokens)) return;
      tokens.resize(before);
      tokens.push_back(unknown_);
    });
  }

  void decode(std::string_view spelling, std::string& bytes) const override {
    const std::string_view first = as_first_piece(spelling);
    first.empty() ? bytes.append(as_later_piece(spelling)) : bytes.append(" ").append(first);
  }

 private:
  // Takes the longest piece each time. False if the word is too long, or if no piece fits somewhere.
  bool append_pieces(std::string_view word, std::vector<Token>& tokens) const {
    if (std::ranges::count_if(word, [](char byte) { return (byte & 0xc0) != 0x80; }) > max_characters_) return false;
    for (const PieceTable* table = &first_; !word.empty(); table = &later_) {
      const int index = table->spellings.longest_at_start(word);
      if (index == PrefixTable::kNone) return false;
      tokens.push_back(table->tokens[index]);
      word.remove_prefix(table->spellings.length(index));
    }
    return true;
  }

  Normalizer normalizer_;  // empty in a converted file, whose text comes normalized
  WordSplitter splitter_;
  PieceTable first_;
  PieceTable later_;
  Token unknown_;
  int max_characters_;
};

}  // namespace

std::unique_ptr<const SubwordModel> load_word_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                    Token unknown) {
  if (metadata.string(gguf::tokenizer_keys::kMergeOrder))
    return std::make_unique<WordPiece>(metadata, vocabulary, unknown, Normalizer(), WordSplitter(metadata));
  return std::make_unique<WordPiece>(metadata, vocabulary, unknown, implied_bert_normalizer(metadata, vocabulary),
                                     WordSplitter(std::vector<std::string>{"bert-words"}));
}

}  // namespace hunch::text
