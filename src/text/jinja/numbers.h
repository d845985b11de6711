#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Python's int() and float().
namespace hunch::text::jinja {

// Throws for what 64 bits cannot hold.
int64_t truncate_to_integer(double value);

// These allow whitespace around the number, and underscores between its digits.
std::optional<int64_t> parse_integer(std::string_view text, int64_t base);
std::optional<double> parse_real(std::string_view text);

}  // namespace hunch::text::jinja
