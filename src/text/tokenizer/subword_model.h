#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// What differs between tokenizer types: how the text between special tokens becomes ids, and back. Immutable.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  // Appends the ids of `fragment`. `vocabulary` is the one that the model was loaded with.
  virtual void encode(std::string_view fragment, const Vocabulary& vocabulary, std::vector<Token>& tokens) const = 0;
  // The bytes that a normal token's spelling stands for.
  virtual std::string decode(std::string_view spelling) const = 0;
  // Whether a prompt starts with BOS when the file does not say.
  virtual bool adds_bos() const = 0;
};

}  // namespace hunch::text
