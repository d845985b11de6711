#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace hunch::cli {

// The parts between separators, without the blanks around them. Empty ones are left out.
inline std::vector<std::string> split(std::string_view text, char separator) {
  constexpr std::string_view kBlanks = " \t";
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    if (const size_t first = part.find_first_not_of(kBlanks); first != std::string_view::npos)
      parts.emplace_back(part.substr(first, part.find_last_not_of(kBlanks) + 1 - first));
  }
  return parts;
}

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Only ASCII letters change.
inline std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// Takes the first line off `text`, and returns it without its line end.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

inline bool has_word(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

}  // namespace hunch::cli
