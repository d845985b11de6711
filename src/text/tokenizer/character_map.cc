#include "text/tokenizer/character_map.h"

#include <cstring>

#include "base/bytes.h"
#include "base/error.h"
#include "gguf/tokenizer_keys.h"

namespace hunch::text {
namespace {

// These bound the work at each byte of a text, even if the trie has a cycle. NFKC's rules reach 12 and 33 bytes.
constexpr size_t kMaxRuleBytes = 64;
constexpr size_t kMaxReplacementBytes = 256;

// A unit of the trie is either a node or, with its top bit set, the offset of a replacement.
constexpr uint32_t kIsValue = 1U << 31;
bool is_reached_by(uint32_t unit, uint8_t byte) { return (unit & (kIsValue | 0xff)) == byte; }
bool ends_a_rule(uint32_t unit) { return (unit & (kIsValue | 0x100)) == 0x100; }
// The child for a byte is at the node's index ^ this ^ the byte, and the node's value where the child for 0 would be.
uint32_t children_of(uint32_t unit) { return unit >> 10 << ((unit & 0x200) != 0 ? 8 : 0); }

}  // namespace

std::string CharacterMap::read(const gguf::Metadata& metadata) {
  std::string bytes;
  if (const auto* values = metadata.integers(gguf::tokenizer_keys::kCharacterMap)) {
    for (const int64_t value : *values) bytes += static_cast<char>(value);
  }
  const auto expect_that = [](bool holds, std::string_view fault) {
    if (!holds) fail(ErrorKind::bad_file, "the tokenizer's precompiled_charsmap is damaged: {}", fault);
  };
  const CharacterMap map(bytes);
  for (std::string_view rest = map.replacements_; !rest.empty();) {
    const size_t length = rest.find('\0');
    expect_that(length <= kMaxReplacementBytes, "a replacement is too long, or has no end");
    rest.remove_prefix(length + 1);
  }
  for (size_t node = 0; node < map.unit_count(); ++node) {
    if (!ends_a_rule(map.unit(node))) continue;
    const size_t value = node ^ children_of(map.unit(node));
    expect_that(value < map.unit_count() && (map.unit(value) & ~kIsValue) < map.replacements_.size(),
                "a rule points outside it");
  }
  return bytes;
}

CharacterMap::CharacterMap(std::string_view bytes) {
  if (bytes.empty()) return;
  constexpr std::string_view kSource = "the tokenizer's precompiled_charsmap";
  const auto size = take_number<uint32_t>(bytes, kSource);
  units_ = take_bytes(bytes, size, kSource);
  replacements_ = bytes;
}

uint32_t CharacterMap::unit(size_t index) const {
  uint32_t value = 0;
  std::memcpy(&value, &units_[index * sizeof value], sizeof value);
  return value;
}

std::optional<CharacterMap::Match> CharacterMap::match(std::string_view text, Prefer prefer) const {
  std::optional<Match> found;
  if (unit_count() == 0) return found;
  size_t children = children_of(unit(0));
  for (size_t at = 0; at < text.size() && at < kMaxRuleBytes && text[at] != '\0'; ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    const size_t node = children ^ byte;
    if (node >= unit_count() || !is_reached_by(unit(node), byte)) break;
    children = node ^ children_of(unit(node));
    if (!ends_a_rule(unit(node))) continue;
    const std::string_view rest = replacements_.substr(unit(children) & ~kIsValue);
    found = Match{at + 1, rest.substr(0, rest.find('\0'))};
    if (prefer == Prefer::shortest) break;
  }
  return found;
}

}  // namespace hunch::text
