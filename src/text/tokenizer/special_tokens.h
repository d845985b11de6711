#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/fragment.h"
#include "text/tokenizer/prefix_table.h"
#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// Cuts a text at its control, unknown and user-defined tokens, as llama.cpp does. Immutable.
class SpecialTokens {
 public:
  SpecialTokens() = default;
  SpecialTokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  // Where two specials overlap, the longer wins, not the leftmost. Without `parse_control`, only user-defined ones cut.
  // The text is scanned once, however many specials there are.
  void cut(std::string_view text, bool parse_control, const SpecialVeto& veto, const FragmentSink& sink) const;

 private:
  struct Special {
    Token token;
    bool user_defined;
    bool strips_left = false;
    bool strips_right = false;
  };

  void set_strip_flags(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  std::vector<Special> specials_;  // in the order of cutting
  PrefixTable spellings_;
};

}  // namespace hunch::text
