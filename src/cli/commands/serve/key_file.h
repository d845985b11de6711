#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/server.h"

namespace hunch::cli {

// The keys in the text of a file, whose lines are KEY, NAME: KEY or comments. Throws for a line that could mean
// anything else, with its number and without its text, which may be a key.
std::vector<server::ApiKey> keys_in(std::string_view text, const std::string& file);

}  // namespace hunch::cli
