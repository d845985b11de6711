#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "text/tokenizer/unicode.h"

namespace hunch::text {

using Chars = std::span<const Char>;

// Splits text into the words that BPE merges within, in linear time and constant stack. A plain constant.
struct Pretokenizer {
  // The length of the match at the start of `rest`, or 0. `rest` is not empty, and ends where the piece ends.
  using Pass = size_t (*)(Chars rest);

  std::span<const Pass> passes;   // each splits the pieces of the one before
  bool whole_word_first = false;  // a word that is a token skips merging
  bool adds_bos = false;

  // Looks up a value of tokenizer.ggml.pre. Throws `unsupported` for an unknown one.
  static Pretokenizer named(std::string_view name);

  // Reports the words in order. Together they are `text`.
  void split(Chars text, const std::function<void(Chars word)>& on_word) const;
};

}  // namespace hunch::text
