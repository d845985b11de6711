#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gguf/metadata.h"

namespace hunch::text {

// SentencePiece's precompiled_charsmap: a double-array trie from short texts to what replaces them. It is a view of
// bytes that `read` has checked.
class CharacterMap {
 public:
  struct Match {
    size_t length;
    std::string_view replacement;
  };
  enum class Prefer { shortest, longest };

  // The bytes of the file's map, which are empty if it has none. Throws for a damaged one.
  static std::string read(const gguf::Metadata& metadata);

  explicit CharacterMap(std::string_view bytes);

  // The rule for a text that `text` starts with.
  std::optional<Match> match(std::string_view text, Prefer prefer) const;

 private:
  size_t unit_count() const { return units_.size() / sizeof(uint32_t); }
  uint32_t unit(size_t index) const;

  std::string_view units_;
  std::string_view replacements_;  // each ends with a zero byte
};

}  // namespace hunch::text
