#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hunch {

// The text as a model might copy it: with LF line ends, and indented by 4 spaces, 2 spaces or tabs. Only versions that
// differ from the text and from each other. Whitespace changes every line's tokens, so drafting needs each version.
std::vector<std::string> restyle(std::string_view text);

}  // namespace hunch
