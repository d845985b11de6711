#pragma once

#include <string>
#include <string_view>

namespace hunch {

// Turns the bytes of a file that a person saved into UTF-8 with LF line ends. A byte order mark selects UTF-16 or
// UTF-32; without one the bytes must be UTF-8. An error names `source` and the line.
std::string decode_text(std::string_view bytes, std::string_view source);

}  // namespace hunch
