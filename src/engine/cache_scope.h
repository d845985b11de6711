#pragma once

#include <string>

namespace hunch {

// Texts that start alike share their cache only within one scope.
struct CacheScope {
  std::string tenant;
  bool is_long = false;  // as Segment::is_long, which changes every key

  bool operator==(const CacheScope&) const = default;
};

}  // namespace hunch
