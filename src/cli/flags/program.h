#pragma once

#include <span>

namespace hunch::cli {

// Parses what follows the program's name, and runs the subcommand. Returns the exit code, or throws.
int parse_and_execute(std::span<char*> arguments);

}  // namespace hunch::cli
