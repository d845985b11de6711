#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/fragment.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// What differs between tokenizer types: how the text between special tokens becomes ids, and back. Immutable.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  // Appends the ids of `fragment`. `vocabulary` is the one that the model was loaded with.
  virtual void encode(const Fragment& fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const = 0;
  // Appends the bytes that a normal token's spelling stands for.
  virtual void decode(std::string_view spelling, std::string& bytes) const = 0;
};

// The results keep no reference to the arguments.

// Merges bytes by rank, within the pre-tokenizer's words.
std::unique_ptr<const SubwordModel> load_byte_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                  const Pretokenizer& pretokenizer);
// Merges characters by rank, within lines. With `whole_line_ends`, a run of LF that is a token is not merged.
std::unique_ptr<const SubwordModel> load_character_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                       bool whole_line_ends);
// Whether that model puts a space mark before the text, though not after special tokens.
bool marks_start_of_text(const gguf::Metadata& metadata);
// Merges characters by the score of the result.
std::unique_ptr<const SubwordModel> load_sentence_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                        bool adds_space);
// These two serve llama.cpp's files and converted ones alike.
// Takes the longest piece of a word, again and again.
std::unique_ptr<const SubwordModel> load_word_piece(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                    Token unknown);
// Takes the pieces with the highest sum of scores.
std::unique_ptr<const SubwordModel> load_unigram(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                                 Token unknown);
// BPE that follows the keys of gguf/tokenizer_keys.h.
std::unique_ptr<const SubwordModel> load_converted_model(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace hunch::text
