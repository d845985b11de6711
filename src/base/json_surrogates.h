#pragma once

#include <string>
#include <string_view>

namespace hunch {

// JavaScript and Python write half of a surrogate pair, as from a string that was cut inside an emoji, as an escape
// such as \ud83d, which JSON parsers refuse. Returns `json`, or a copy in `storage` in which each such escape is
// \ufffd. Every byte keeps its offset. The text need not be valid.
std::string_view without_lone_surrogates(std::string_view json, std::string& storage);

}  // namespace hunch
