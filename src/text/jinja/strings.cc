#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "base/os/memory.h"
#include "base/utf8.h"
#include "text/jinja/print.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text::jinja {
namespace {

std::string_view first_character(std::string_view text) {
  return text.substr(0, static_cast<uint8_t>(text[0]) < 0x80 ? 1 : utf8::decode(text).length);
}

std::string_view last_character(std::string_view text) {
  for (size_t length = 2; length <= 4 && length <= text.size(); ++length) {
    const std::string_view tail = text.substr(text.size() - length);
    if (first_character(tail).size() == length) return tail;
  }
  return text.substr(text.size() - 1);
}

bool starts_with_whitespace(std::string_view text) {
  Sandbox::spend(1);
  return is_whitespace(utf8::decode(text).code_point);
}

// The part of `text` before its first whitespace, or after its last.
std::string_view word_at(std::string_view text, Side side) {
  size_t size = 0;
  while (size < text.size()) {
    const std::string_view next =
        side == Side::left ? first_character(text.substr(size)) : last_character(text.substr(0, text.size() - size));
    if (starts_with_whitespace(next)) break;
    size += next.size();
  }
  return text.substr(side == Side::left ? 0 : text.size() - size, size);
}

Items split_words(const Value& text, int64_t most, Side side) {
  Items parts;
  for (auto rest = strip(text.as_string(), side); !rest.empty(); rest = strip(rest, side)) {
    const std::string_view word = std::ssize(parts) == most ? rest : word_at(rest, side);
    parts.push_back(part_of(text, word));
    check_item_count(parts.size());
    rest = rest.substr(side == Side::left ? word.size() : 0, rest.size() - word.size());
  }
  return parts;
}

Items split_at(const Value& text, std::optional<std::string_view> separator, int64_t most, Side side) {
  if (!separator) return split_words(text, most, side);
  if (separator->empty()) reject("split needs a separator that is not empty");
  Items parts;
  std::string_view rest = text.as_string();
  while (std::ssize(parts) != most) {
    const size_t at = side == Side::left ? find(rest, *separator) : find_last(rest, *separator);
    if (at == kNotFound) break;
    const std::string_view before = rest.substr(0, at);
    const std::string_view after = rest.substr(at + separator->size());
    parts.push_back(part_of(text, side == Side::left ? before : after));
    check_item_count(parts.size());
    rest = side == Side::left ? after : before;
  }
  parts.push_back(part_of(text, rest));
  return parts;
}

bool ends_line(char32_t c) {
  return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 || c == 0x2029;
}

}  // namespace

int64_t count_characters(std::string_view text) {
  Sandbox::spend_on_decoding(text.size());
  int64_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(first_character(text).size());
  return count;
}

size_t character_offset(std::string_view text, int64_t index) {
  size_t offset = 0;
  for (; index > 0 && offset < text.size(); --index) offset += first_character(text.substr(offset)).size();
  Sandbox::spend_on_decoding(offset);
  return offset;
}

MeteredVector<uint32_t> character_offsets(std::string_view text) {
  MeteredVector<uint32_t> offsets;
  offsets.reserve(text.size() + 1);
  offsets.push_back(0);
  while (offsets.back() < text.size()) {
    offsets.push_back(offsets.back() + first_character(text.substr(offsets.back())).size());
  }
  return offsets;
}

// Python counts the four ASCII separator controls as well as Unicode's White_Space.
bool is_whitespace(char32_t c) { return (c >= 0x1c && c <= 0x1f) || classify(c) == CharClass::whitespace; }

size_t find(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  if (part.size() > text.size() - from) return kNotFound;
  const size_t found = os::find_bytes(text.substr(from), part);
  const size_t at = found != std::string_view::npos ? from + found : kNotFound;
  Sandbox::spend(2 + (std::min(at, text.size()) - from + part.size()) / 8);
  return at;
}

size_t find_last(std::string_view text, std::string_view part) {
  if (part.size() > text.size()) return kNotFound;
  for (size_t at = text.size() - part.size() + 1; at-- > 0;) {
    Sandbox::spend_on_comparing(part.size());
    if (text.substr(at).starts_with(part)) return at;
  }
  return kNotFound;
}

std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> characters) {
  const auto strips = [&](std::string_view c) {
    return characters ? find(*characters, c) != kNotFound : starts_with_whitespace(c);
  };
  while (side != Side::right && !text.empty() && strips(first_character(text))) {
    text.remove_prefix(first_character(text).size());
  }
  while (side != Side::left && !text.empty() && strips(last_character(text))) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

Value part_of(const Value& whole, std::string_view part) {
  if (part.size() == whole.as_text().size()) return whole;
  return Value(whole.as_text().substr(part.data() - whole.as_string().data(), part.size()), whole.is_safe());
}

Items split(const Value& text, std::optional<std::string_view> separator, int64_t most) {
  return split_at(text, separator, most, Side::left);
}

Items split_from_right(const Value& text, std::optional<std::string_view> separator, int64_t most) {
  Items parts = split_at(text, separator, most, Side::right);
  std::reverse(parts.begin(), parts.end());
  return parts;
}

Items split_lines(const Value& text, bool keep_ends) {
  const std::string_view bytes = text.as_string();
  Sandbox::spend_on_decoding(bytes.size());
  Items lines;
  size_t start = 0;
  for (size_t at = 0; at < bytes.size();) {
    const utf8::Decoded decoded = utf8::decode(bytes.substr(at));
    const size_t next = at + (bytes.substr(at).starts_with("\r\n") ? 2 : decoded.length);
    if (ends_line(decoded.code_point)) {
      lines.push_back(part_of(text, bytes.substr(start, (keep_ends ? next : at) - start)));
      check_item_count(lines.size());
      start = next;
    }
    at = next;
  }
  if (start < bytes.size()) lines.push_back(part_of(text, bytes.substr(start)));
  return lines;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most) {
  Text result;
  size_t copied = 0;
  size_t at = find(text.view(), old);
  for (int64_t count = 0; at != kNotFound && count != most; ++count) {
    result.append(text, copied, at - copied);
    result.append(replacement);
    copied = at + old.size();
    if (copied == text.size()) break;
    // An empty pattern matches between all characters.
    at = old.empty() ? at + first_character(text.view().substr(at)).size() : find(text.view(), old, copied);
  }
  result.append(text, copied);
  return result;
}

Text repeat(const Text& text, int64_t times) {
  Text result;
  if (times <= 0 || text.size() == 0) return result;
  const Text half = repeat(text, times / 2);
  result.append(half);
  result.append(half);
  if (times % 2 == 1) result.append(text);
  return result;
}

Text pad(const Text& text, const Text& fill, int64_t before, int64_t after) {
  Text result = repeat(fill, before);
  result.append(text);
  result.append(repeat(fill, after));
  return result;
}

Value escape(const Value& value) {
  if (value.is_safe()) return value;
  static constexpr std::string_view kSpecial = "&<>'\"";
  static constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  const Text text = to_text(value);
  Sandbox::spend_on_decoding(text.size());
  Text result;
  size_t copied = 0;
  for (size_t at = 0; (at = text.view().find_first_of(kSpecial, copied)) != kNotFound; copied = at + 1) {
    result.append(text, copied, at - copied);
    result.append(kEntities[kSpecial.find(text.view()[at])], text.origin(at));
  }
  result.append(text, copied);
  return Value(std::move(result), true);
}

}  // namespace hunch::text::jinja
