#pragma once

#include <string>
#include <string_view>

// Text files, which must be UTF-8.
namespace hunch {

// Throws unless `bytes` are UTF-8 text. The error names `source`, the line and the byte.
void expect_utf8_text(std::string_view bytes, std::string_view source);

// Checks as above, and returns the text with LF line ends and without a byte order mark.
std::string decode_text(std::string_view bytes, std::string_view source);

}  // namespace hunch
