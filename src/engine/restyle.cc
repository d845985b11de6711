#include "engine/restyle.h"

#include <algorithm>
#include <array>

namespace hunch {
namespace {

constexpr int kMaxUnit = 8;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find('\n');
    std::string_view& line = lines.emplace_back(text.substr(0, end));
    if (line.ends_with('\r')) line.remove_suffix(1);
  }
  return lines;
}

size_t leading(std::string_view line, char c) { return std::min(line.find_first_not_of(c), line.size()); }

// The text's unit of indentation: the commonest increase in leading spaces from one line to the next.
size_t spaces_a_level(const std::vector<std::string_view>& lines) {
  std::array<int, kMaxUnit + 1> counts{};
  size_t previous = 0;
  for (const std::string_view line : lines) {
    const size_t spaces = leading(line, ' ');
    if (spaces == line.size()) continue;
    if (spaces >= previous + 2 && spaces <= previous + kMaxUnit) ++counts[spaces - previous];
    previous = spaces;
  }
  const auto* commonest = std::max_element(counts.begin(), counts.end());
  return *commonest == 0 ? 4 : commonest - counts.begin();
}

}  // namespace

std::vector<std::string> restyle(std::string_view text) {
  const std::vector<std::string_view> lines = lines_of(text);
  const size_t unit = spaces_a_level(lines);
  std::vector<std::string> versions;
  // The empty style keeps the indentation.
  for (const std::string_view style : {"", "    ", "  ", "\t"}) {
    std::string version;
    for (std::string_view line : lines) {
      if (!style.empty()) {
        const size_t tabs = leading(line, '\t');
        const size_t levels = leading(line.substr(tabs), ' ') / unit;
        line.remove_prefix(tabs + levels * unit);
        for (size_t level = 0; level < tabs + levels; ++level) version += style;
      }
      version.append(line) += '\n';
    }
    version.pop_back();
    if (version != text && std::find(versions.begin(), versions.end(), version) == versions.end())
      versions.push_back(std::move(version));
  }
  return versions;
}

}  // namespace hunch
