#include "bench/report/markup.h"

#include <fmt/core.h>

#include "base/utf8.h"

namespace hunch::bench {
namespace {

std::u32string printable(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const utf8::Decoded decoded = utf8::decode(text);
    text.remove_prefix(decoded.length);
    const char32_t c = decoded.code_point;
    const bool is_control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    const bool is_outside_xml = c == 0xfffe || c == 0xffff;
    characters += is_control || is_outside_xml ? utf8::kReplacement : c;
  }
  return characters;
}

}  // namespace

std::string escape_markdown(std::string_view text) {
  constexpr std::u32string_view kSpecial = U"\\`*_[]<>|&~$#";
  std::string escaped;
  for (const char32_t c : printable(text)) {
    if (kSpecial.find(c) != std::u32string_view::npos) escaped += '\\';
    utf8::append(escaped, c);
  }
  return escaped;
}

std::string escape_xml(std::string_view text, size_t max_characters) {
  constexpr std::u32string_view kSpecial = U"<>&\"'";
  std::u32string characters = printable(text);
  if (characters.size() > max_characters) characters = characters.substr(0, max_characters) + U'\u2026';
  std::string escaped;
  for (const char32_t c : characters) {
    if (kSpecial.find(c) != std::u32string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<unsigned>(c));
    } else {
      utf8::append(escaped, c);
    }
  }
  return escaped;
}

}  // namespace hunch::bench
