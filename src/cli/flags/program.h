#pragma once

#include <span>
#include <string>

namespace hunch::cli {

// Parses what follows the program's name, and runs the subcommand. Returns the exit code, or throws.
int parse_and_execute(std::span<const std::string> arguments);

}  // namespace hunch::cli
