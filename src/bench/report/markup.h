#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Makes any bytes safe as one line of text in a document. Control characters and broken UTF-8 become U+FFFD.
namespace hunch::bench {

std::string escape_markdown(std::string_view text);
// Text of more than `max_characters` is cut there, and gets an ellipsis.
std::string escape_xml(std::string_view text, size_t max_characters = std::string::npos);

}  // namespace hunch::bench
