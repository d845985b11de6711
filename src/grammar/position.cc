#include "grammar/position.h"

#include <utility>
#include <vector>

namespace hunch::grammar {
namespace {

// A position whose search passes this is given up. One that succeeds has a next byte whose search is shorter, so no
// reply gets stuck by it. Ruling out a whole enum takes about one step for each byte of its values.
constexpr size_t kMaxSearchSteps = 50'000;

}  // namespace

bool Position::advance(Parser& parser, char byte) {
  state = parser.step(state, byte);
  if (state == Parser::kRejected) return false;
  const Distinct opened = parser.opens(state);
  if (!items.is_open()) {
    if (opened != Distinct::no) items.begin(byte, opened == Distinct::in_dialect ? parser.raw_quote() : "");
    return true;
  }
  // The list may have been one of several readings, such as a draft of a call in free reasoning.
  if (!items.read(byte, opened != Distinct::no)) return false;
  if (!parser.is_in_distinct_list(state)) items = {};
  return true;
}

// Depth first. It follows only prefixes of earlier items, so the first byte that departs from them ends it.
bool Position::can_go_on(Parser& parser) const {
  if (!items.may_repeat()) return true;
  std::vector<Position> open{*this};
  for (size_t steps = 0; !open.empty() && steps < kMaxSearchSteps;) {
    const Position from = std::move(open.back());
    open.pop_back();
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_space = !from.items.is_in_string() && (byte == ' ' || byte == '\t' || byte == '\n');
      if (is_space || parser.step(from.state, byte) == Parser::kRejected) continue;
      ++steps;
      Position next = from;
      if (!next.advance(parser, static_cast<char>(byte))) continue;
      if (!next.items.may_repeat() || next.items.has_just_added()) return true;
      open.push_back(std::move(next));
    }
  }
  return false;
}

}  // namespace hunch::grammar
