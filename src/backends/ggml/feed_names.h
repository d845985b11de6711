#pragma once

#include <fmt/format.h>

#include <string>

#include "graph/graph.h"

// What prepare_pass and lower call the feeds of a pass. Ops that can share a feed give the same name.
namespace hunch::ggml::feed {

inline constexpr const char* kSelected = "selected";    // absent if no node wants output
inline constexpr const char* kMerged = "merged";        // indexes all rows, and then the selected ones
inline constexpr const char* kShortlist = "shortlist";  // only its length counts
inline constexpr const char* kTokens = "tokens";

// For each selected row: the one so many before it in its block, and 1 if there is one or else 0.
inline std::string earlier(int tap) { return fmt::format("earlier {}", tap); }
inline std::string has_earlier(int tap) { return fmt::format("has earlier {}", tap); }

inline std::string rows_of(Value value) { return fmt::format("value {}", value.id); }
// Under LongRoPE, of the long rows or of the others, with 0 for the rest.
inline std::string positions(const Rope& rope, bool is_long, bool selected) {
  return fmt::format("positions {} {} {} {}", rope.long_frequencies.empty(), rope.shift, is_long, selected);
}
// Only in a pass with a picture's rows: how far each is along the axis beyond its time, and the rope's divisors for it.
inline std::string beyond_time(Axis axis, bool selected) {
  return fmt::format("beyond time {} {}", static_cast<int>(axis), selected);
}
inline std::string axis_divisors(int rope, Axis axis) {
  return fmt::format("divisors {} {}", rope, static_cast<int>(axis));
}
inline std::string cache_rows(bool slides) { return fmt::format("cache rows {}", slides); }

inline std::string mask(const CacheShape& cache, Reach reach, bool selected) {
  return fmt::format("mask {} {} {} {} {}", cache.window > 0, reach.window, reach.sees_block, reach.sees_picture,
                     selected);
}

inline std::string growth(const Scoring& scoring, bool selected) {
  return fmt::format("growth {} {} {}", scoring.growth, scoring.growth_period, selected);
}

}  // namespace hunch::ggml::feed
