#pragma once

#include <vector>

namespace hunch::planner {

// Rings within either margin of the shortest count as equally short.
struct Tolerance {
  double factor = 1;
  double ms = 0;
};

// The order of the machines, from machine 0, with the least delay round the ring. A link that does not work has an
// infinite delay. Of equally short rings it takes the one with the lowest numbers first, so that noise in the delays
// does not change the result. Beyond 13 machines it tries only the given order, and following each by the nearest.
std::vector<int> shortest_ring(const std::vector<std::vector<double>>& delays, Tolerance tolerance);

}  // namespace hunch::planner
