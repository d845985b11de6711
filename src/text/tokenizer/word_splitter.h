#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "text/tokenizer/fragment.h"
#include "text/tokenizer/pretokenizer.h"

namespace hunch::text {

// The `pre_tokenizer` of a tokenizer.json. Each step takes the pieces of the one before. Immutable.
class WordSplitter {
 public:
  // A step either splits a piece or gives another in its place.
  struct Step {
    std::string_view name;
    Pretokenizer::Pass split = nullptr;
    std::vector<Char> (*change)(Chars piece, bool starts_text) = nullptr;
    bool drops_whitespace = false;
  };

  // Throws for a step that it does not know.
  explicit WordSplitter(const gguf::Metadata& metadata);
  explicit WordSplitter(std::span<const std::string> names);

  // Whether the words still have to be spelled in GPT-2's alphabet of bytes. That is left to the caller, who can skip
  // it for a word that has come before.
  bool leaves_bytes_to_spell() const { return leaves_bytes_to_spell_; }
  bool marks_only_the_start() const;

  // Reports the words in order, as UTF-8.
  void split(const Fragment& fragment, const std::function<void(std::string_view word)>& on_word) const;

 private:
  std::vector<Step> steps_;
  bool leaves_bytes_to_spell_ = false;
};

}  // namespace hunch::text
