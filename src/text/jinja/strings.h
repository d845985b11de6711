#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

// Python's string operations on UTF-8. They keep origins, and take a broken sequence as one character.
namespace hunch::text::jinja {

int64_t count_characters(std::string_view text);
// Where a character starts, or the text's size if it has too few.
size_t character_offset(std::string_view text, int64_t index);
// The offset of each character, and then the text's size.
MeteredVector<uint32_t> character_offsets(std::string_view text);

bool is_whitespace(char32_t c);

constexpr size_t kNotFound = std::string_view::npos;

// Like string_view's find and rfind, without their quadratic worst case.
size_t find(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

enum class Side { left, right, both };

// Removes whitespace, or any of `characters` if given. The result is always a part of `text`.
std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> characters = std::nullopt);

// The string for `part`, which views `whole`'s bytes. It is safe if `whole` is, here and in the splits.
Value part_of(const Value& whole, std::string_view part);

// Without a separator, these split at runs of whitespace. A negative `most` means no limit, here and in `replace`.
Items split(const Value& text, std::optional<std::string_view> separator, int64_t most);
Items split_from_right(const Value& text, std::optional<std::string_view> separator, int64_t most);
Items split_lines(const Value& text, bool keep_ends);

Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t most);
Text repeat(const Text& text, int64_t times);
Text pad(const Text& text, const Text& fill, int64_t before, int64_t after);

// MarkupSafe's escape: a safe string stays as it is, and any other value is printed and escaped for HTML.
Value escape(const Value& value);

}  // namespace hunch::text::jinja
