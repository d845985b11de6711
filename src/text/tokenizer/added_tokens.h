#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/fragment.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/prefix_table.h"
#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// Cuts a text at its added tokens and normalizes the rest, as Hugging Face's tokenizers does. Some tokens are found in
// the raw text, and the others in what the normalizer makes of the stretches between those. Immutable.
class AddedTokens {
 public:
  AddedTokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  // Where two tokens overlap the leftmost wins, and then the longer. Without `parse_control`, control tokens stay text.
  // `veto` gets offsets in `text`, also for a token that is found after normalizing.
  void cut(std::string_view text, bool parse_control, const SpecialVeto& veto, const FragmentSink& sink) const;

 private:
  struct Added {
    Token token;
    TokenType type;
    size_t raw_length;  // of its spelling in the vocabulary
    int64_t flags;      // of tokenizer_keys::AddedFlag
  };

  // The tokens that are found at one stage.
  struct Finder {
    // Says whether a token that ends at this offset stays text.
    using Veto = std::function<bool(const Added&, size_t end)>;

    void cut(std::string_view text, bool parse_control, const Veto& veto, const FragmentSink& sink) const;

    std::vector<Added> tokens;
    PrefixTable spellings;
  };

  Normalizer normalizer_;
  Finder raw_;
  Finder normalized_;
  bool needs_start_ = false;  // whether the pre-tokenizer treats the start of the text apart
};

}  // namespace hunch::text
