#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/jinja/text.h"

// Python's string operations on UTF-8. They keep origins, and take a broken sequence as one character.
namespace hunch::text::jinja {

// The offset of each character, and then the text's size.
std::vector<uint32_t> character_offsets(std::string_view text);

// Like string_view::find, without its quadratic worst case.
size_t find(std::string_view text, std::string_view part, size_t from = 0);

enum class Side { left, right, both };

// Removes whitespace, or any of `characters` if given. The result is always a part of `text`.
std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> characters = std::nullopt);

// Without a separator, splits at runs of whitespace. A negative `most` means no limit, here and in `replace`.
std::vector<Text> split(const Text& text, std::optional<std::string_view> separator, int64_t most);
Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most);

enum class Casing { lower, upper, capitalized };

// Changes ASCII letters only.
Text change_case(const Text& text, Casing casing);

}  // namespace hunch::text::jinja
