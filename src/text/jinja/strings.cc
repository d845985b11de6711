#include "text/jinja/strings.h"

#include <cstring>
#include <set>

#include "base/utf8.h"
#include "text/jinja/limits.h"
#include "text/tokenizer/unicode.h"

namespace hunch::text::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

std::string_view first_character(std::string_view text) { return text.substr(0, utf8::decode(text).length); }

std::string_view last_character(std::string_view text) {
  for (size_t length = 2; length <= 4 && length <= text.size(); ++length) {
    const std::string_view tail = text.substr(text.size() - length);
    if (first_character(tail).size() == length) return tail;
  }
  return text.substr(text.size() - 1);
}

// Python counts the four ASCII separator controls as well as Unicode's White_Space.
bool is_whitespace(std::string_view character) {
  const char32_t c = utf8::decode(character).code_point;
  return (c >= 0x1c && c <= 0x1f) || classify(c) == CharClass::whitespace;
}

size_t find_whitespace(std::string_view text, size_t from) {
  for (; from < text.size(); from += first_character(text.substr(from)).size()) {
    if (is_whitespace(text.substr(from))) return from;
  }
  return kNotFound;
}

}  // namespace

std::vector<uint32_t> character_offsets(std::string_view text) {
  std::vector<uint32_t> offsets = {0};
  while (offsets.back() < text.size()) {
    offsets.push_back(offsets.back() + utf8::decode(text.substr(offsets.back())).length);
  }
  return offsets;
}

size_t find(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char*>(found) - text.data() : kNotFound;
}

std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> characters) {
  std::set<std::string_view> listed;
  for (auto rest = characters.value_or(""); !rest.empty(); rest.remove_prefix(first_character(rest).size())) {
    listed.insert(first_character(rest));
  }
  const auto strips = [&](std::string_view c) { return characters ? listed.contains(c) : is_whitespace(c); };
  while (side != Side::right && !text.empty() && strips(first_character(text))) {
    text.remove_prefix(first_character(text).size());
  }
  while (side != Side::left && !text.empty() && strips(last_character(text))) {
    text.remove_suffix(last_character(text).size());
  }
  return text;
}

std::vector<Text> split(const Text& text, std::optional<std::string_view> separator, int64_t most) {
  if (separator && separator->empty()) fail(ErrorKind::invalid_argument, "split needs a separator that is not empty");
  std::vector<Text> parts;
  for (size_t begin = 0; parts.size() < kMaxItems;) {
    if (!separator) {
      begin = text.size() - strip(text.view().substr(begin), Side::left).size();
      if (begin == text.size()) return parts;
    }
    size_t end = kNotFound;
    if (most != 0) end = separator ? find(text.view(), *separator, begin) : find_whitespace(text.view(), begin);
    parts.push_back(text.substr(begin, end - begin));
    if (end == kNotFound) return parts;
    begin = end + separator.value_or("").size();
    if (most > 0) --most;
  }
  fail(ErrorKind::invalid_argument, "a list has more than {} items", kMaxItems);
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

Text change_case(const Text& text, Casing casing) {
  Text result;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool upper = casing == Casing::upper || (casing == Casing::capitalized && i == 0);
    char c = text.view()[i];
    if (upper && c >= 'a' && c <= 'z') c -= 'a' - 'A';
    if (!upper && c >= 'A' && c <= 'Z') c += 'a' - 'A';
    result.append({&c, 1}, text.origin(i));
  }
  return result;
}

}  // namespace hunch::text::jinja
