#include "gguf/split.h"

#include <fmt/core.h>

#include <algorithm>

namespace hunch::gguf {

std::vector<std::string> split_parts(std::string_view name) {
  constexpr std::string_view kPattern = "-#####-of-00###.gguf";  // so there are at most 999
  const std::string_view stem = name.substr(0, name.size() - std::min(name.size(), kPattern.size()));
  const std::string_view ending = name.substr(stem.size());
  const auto fits = [](char wanted, char c) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; };
  if (!std::ranges::equal(kPattern, ending, fits)) return {std::string(name)};
  const int count = std::stoi(std::string(ending.substr(10, 5)));
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, part, count));
  if (std::ranges::count(parts, name) == 0) return {std::string(name)};
  return parts;
}

}  // namespace hunch::gguf
