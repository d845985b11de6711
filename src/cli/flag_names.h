#pragma once

#include <string>

namespace hunch::cli {

// The library's messages name an option by its field, such as `stages.layers`. This puts the flag in its place.
std::string with_flag_names(std::string message);

}  // namespace hunch::cli
