#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>

#include "text/tokenizer/unicode.h"

namespace hunch::text {

using Chars = std::span<const Char>;

// What a value of tokenizer.ggml.pre stands for: how text is split into the words that BPE merges within, and some
// defaults. It takes linear time and constant stack. A plain constant.
struct Pretokenizer {
  // The first match in `piece`, which is not empty. No match is an empty one at the piece's end.
  using Pass = Chars (*)(Chars piece);
  using Passes = std::array<Pass, 6>;  // each splits the pieces of the one before; the unused ones are null

  enum Trait : unsigned {
    kWholeWords = 1,         // a word that is a token skips merging
    kAddsBos = 2,            // unless the file says otherwise
    kNoDefaultBos = 4,       // only the file can name a BOS
    kCleansSpaces = 8,       // when a whole text is decoded
    kCharacters = 16,        // merges characters and not bytes, within lines, so there are no passes
    kGemma4 = 32,            // always adds BOS, and takes a run of LF whole
    kStopsAtRoles = 64,      // <|user|> and <|observation|> end a reply
    kDropsNonJoiners = 128,  // U+200C after [ or <
  };

  Passes passes{};
  unsigned traits = 0;

  // Throws `unsupported` for an unknown name.
  static Pretokenizer named(std::string_view name);

  bool has(Trait trait) const { return (traits & trait) != 0; }
  // Reports the words in order. Together they are `text`.
  void split(Chars text, const std::function<void(Chars word)>& on_word) const;
};

}  // namespace hunch::text
