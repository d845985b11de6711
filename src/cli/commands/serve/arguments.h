#pragma once

#include <span>
#include <string>
#include <vector>

namespace hunch::cli {

struct ServeArguments {
  std::vector<std::string> words;  // the flags to obey, under the names that the parser knows, and their values
  std::vector<std::string> warnings;
};

// Reads what follows `hunch serve` as llama-server would, on top of llama-server's environment variables. Throws for a
// flag that is unknown, and names all that are refused.
ServeArguments read_serve_arguments(std::span<const std::string> arguments);

}  // namespace hunch::cli
