#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "hunch/types.h"

namespace hunch {

struct PositionRange {
  int first;
  int end;

  int size() const { return end - first; }
};

// The positions of a prompt whose tokens only stand in for the rows of pictures, and so tell a drafter nothing. The
// other positions are the text.
class StandIns {
 public:
  StandIns() = default;
  // The ranges ascend, and do not overlap.
  explicit StandIns(std::vector<PositionRange> ranges) : ranges_(std::move(ranges)) {}

  bool empty() const { return ranges_.empty(); }
  bool contains(int position) const {
    const auto range = std::ranges::upper_bound(ranges_, position, {}, &PositionRange::end);
    return range != ranges_.end() && range->first <= position;
  }
  // How many of the first `length` positions are text.
  int text_length(size_t length) const {
    int count = static_cast<int>(length);
    for (const PositionRange& range : ranges_)
      count -= std::clamp(static_cast<int>(length) - range.first, 0, range.size());
    return count;
  }
  // The position of the text's token at `index`.
  int position_of(int index) const {
    for (const PositionRange& range : ranges_) index += range.first <= index ? range.size() : 0;
    return index;
  }
  std::vector<Token> text_of(std::span<const Token> prompt) const {
    std::vector<Token> text;
    for (int position = 0; position < std::ssize(prompt); ++position) {
      if (!contains(position)) text.push_back(prompt[position]);
    }
    return text;
  }

 private:
  std::vector<PositionRange> ranges_;
};

}  // namespace hunch
