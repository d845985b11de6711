#pragma once

#include <string_view>

#include "grammar/distinct_items.h"
#include "grammar/parser.h"

namespace hunch::grammar {

// How far a text has got: the parser's state, and the items that may not come again.
struct Position {
  Parser::State state = Parser::kRejected;
  DistinctItems items;

  // Returns false, and is then of no use, if the grammar forbids the byte or it ends a repeated item.
  bool advance(Parser& parser, char byte);
  // False where every way on ends in a repeat, as after the comma that follows the last value of an enum.
  bool can_go_on(Parser& parser) const;
};

// No item begins or ends at another byte, but for a key at its colon.
inline constexpr std::string_view kItemDelimiters = ",[]{}";

}  // namespace hunch::grammar
