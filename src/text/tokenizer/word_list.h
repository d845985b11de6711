#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace hunch::text {

// For tables of names, which read best as one string.
inline std::vector<std::string_view> split_at_spaces(std::string_view list) {
  std::vector<std::string_view> words;
  for (; !list.empty(); list.remove_prefix(std::min(words.back().size() + 1, list.size())))
    words.push_back(list.substr(0, list.find(' ')));
  return words;
}

}  // namespace hunch::text
