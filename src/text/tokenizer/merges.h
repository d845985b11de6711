#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/merger.h"
#include "text/tokenizer/vocabulary.h"

namespace hunch::text {

// BPE's ranked pairs, from tokenizer.ggml.merges. Its const members are thread-safe.
class MergeTable {
 public:
  MergeTable(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

  Join find(Symbol left, Symbol right) const { return slots_[slot_of(left, right)].join; }

  // Numbers a spelling that is no token, if it has no number yet.
  Symbol symbol_for(std::string_view spelling, const Vocabulary& vocabulary);
  // For a spelling that is no token. If no merge mentions it, it gets a symbol that joins nothing.
  Symbol non_token_symbol(std::string_view spelling) const;
  // By symbol, counted from the vocabulary's end.
  const StringTable& non_tokens() const { return non_token_spellings_; }

 private:
  struct Slot {
    Symbol left = -1;
    Symbol right = -1;
    Join join;
  };

  // The slot that holds the pair, or the free one where it belongs.
  size_t slot_of(Symbol left, Symbol right) const;

  std::vector<Slot> slots_;  // open addressing; a power of two in size, at most half full
  std::map<std::string, Symbol, std::less<>> non_token_symbols_;
  StringTable non_token_spellings_;
};

}  // namespace hunch::text
