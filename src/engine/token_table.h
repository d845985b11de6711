#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// What decoding needs to know about tokens.
struct TokenTable {
  int size;
  std::function<std::string_view(Token)> piece;
  std::function<bool(Token)> ends_generation;
  std::function<std::vector<Token>(std::string_view)> encode;  // plain text, with no special token
};

}  // namespace hunch
