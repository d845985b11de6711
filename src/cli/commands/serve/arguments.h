#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace hunch::cli {

struct ServeArguments {
  std::vector<std::string> words;  // the flags to obey, under the names that the parser knows, and their values
  std::vector<std::string> warnings;
};

// A flag that is declared to the parser.
struct DeclaredFlag {
  std::string name;  // as the parser knows it
  int values;
};
using DeclaredFlags = std::function<std::optional<DeclaredFlag>(const std::string& spelling)>;

// Reads what follows `hunch serve` as llama-server would, on top of llama-server's environment variables. Throws for a
// flag that is unknown, and names all that are refused.
ServeArguments read_serve_arguments(std::span<const std::string> arguments, const DeclaredFlags& declared);

}  // namespace hunch::cli
