#include "text/tokenizer/merges.h"

#include <bit>

#include "base/error.h"
#include "base/hash.h"

namespace hunch::text {

MergeTable::MergeTable(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  constexpr size_t kMaxMerges = 1 << 23;  // 16 times the longest lists in use
  const auto* merges = metadata.strings("tokenizer.ggml.merges");
  if (!merges) fail(ErrorKind::bad_file, "tokenizer.ggml.merges is missing");
  if (merges->size() > kMaxMerges) fail(ErrorKind::bad_file, "the tokenizer has more than {} merges", kMaxMerges);

  // Filled apart from the table, so that the lookups of one merge do not wait for the slot of the one before.
  std::vector<Slot> ranked;
  ranked.reserve(merges->size());
  std::string joined;
  for (uint32_t rank = 0; rank < merges->size(); ++rank) {
    const std::string_view merge = (*merges)[rank];
    const size_t space = merge.find(' ', 1);
    if (space == merge.npos) continue;  // names no pair, so it can never apply
    const std::string_view left = merge.substr(0, space), right = merge.substr(space + 1);
    joined.assign(left).append(right);
    ranked.push_back(
        {symbol_for(left, vocabulary), symbol_for(right, vocabulary), {rank, symbol_for(joined, vocabulary)}});
  }
  slots_.resize(std::bit_ceil(2 * ranked.size()));
  for (const Slot& merge : ranked) {
    Slot& slot = slots_[slot_of(merge.left, merge.right)];
    if (slot.left < 0) slot = merge;  // a repeated pair keeps its first rank
  }
}

Symbol MergeTable::symbol_for(std::string_view spelling, const Vocabulary& vocabulary) {
  if (const auto token = vocabulary.find(spelling)) return *token;
  const auto [entry, is_new] = non_token_symbols_.emplace(spelling, vocabulary.size() + non_token_symbols_.size());
  if (is_new) non_token_spellings_.push_back(spelling);
  return entry->second;
}

Symbol MergeTable::non_token_symbol(std::string_view spelling) const {
  const auto entry = non_token_symbols_.find(spelling);
  return entry == non_token_symbols_.end() ? std::numeric_limits<Symbol>::max() : entry->second;
}

size_t MergeTable::slot_of(Symbol left, Symbol right) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = mix_bits(static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right)) & mask;
  while (slots_[slot].left >= 0 && (slots_[slot].left != left || slots_[slot].right != right)) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace hunch::text
