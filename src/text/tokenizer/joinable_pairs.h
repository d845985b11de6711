#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>

#include "base/hash.h"

namespace hunch::text {

// By its first byte alone, as in llama.cpp, so a bad lead byte swallows its neighbours.
inline std::string_view character_at(std::string_view text, size_t offset) {
  const auto lead = static_cast<uint8_t>(text[offset]);
  return text.substr(offset, lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4);
}

// Without a pre-tokenizer a long text is one word, and merging that would be slow. But nothing joins across two
// characters that no spelling has side by side, so the text can be cut there, which is at nearly every space.
class JoinablePairs {
 public:
  // Tells of a spelling that merging can give.
  void allow(std::string_view spelling) {
    for_each_pair(spelling, [&](size_t /*offset*/, size_t slot) { pairs_.set(slot); });
  }

  // Visits the parts of `text` that can be merged apart.
  template <class Visit>
  void for_each_part(std::string_view text, const Visit& visit) const {
    size_t begin = 0;
    for_each_pair(text, [&](size_t offset, size_t slot) {
      if (pairs_[slot]) return;
      visit(text.substr(begin, offset - begin));
      begin = offset;
    });
    visit(text.substr(begin));
  }

 private:
  static constexpr size_t kSlots = 1 << 22;

  // Calls `visit(offset, slot)` for each place between two characters.
  template <class Visit>
  static void for_each_pair(std::string_view text, const Visit& visit) {
    uint64_t pair = 0;
    for (size_t offset = 0; offset < text.size();) {
      const std::string_view character = character_at(text, offset);
      uint32_t bytes = 0;
      for (const char byte : character) bytes = bytes << 8 | static_cast<uint8_t>(byte);
      pair = pair << 32 | bytes;
      if (offset > 0) visit(offset, mix_bits(pair) % kSlots);
      offset += character.size();
    }
  }

  std::bitset<kSlots> pairs_;  // by hash; a collision only forgoes a cut
};

}  // namespace hunch::text
