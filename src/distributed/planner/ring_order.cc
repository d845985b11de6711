#include "distributed/planner/ring_order.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace hunch::planner {
namespace {

using Delays = std::vector<std::vector<double>>;

constexpr int kMaxExactMachines = 13;  // the exact search takes 2^n * n^2 steps

double length_of(const Delays& delays, const std::vector<int>& order) {
  double length = 0;
  for (size_t i = 0; i < order.size(); ++i) length += delays[order[i]][order[(i + 1) % order.size()]];
  return length;
}

std::vector<int> nearest_first(const Delays& delays, std::vector<int> order) {
  for (auto next = order.begin() + 1; next != order.end(); ++next) {
    const std::vector<double>& from = delays[next[-1]];
    std::iter_swap(next, std::ranges::min_element(next, order.end(), {}, [&](int to) { return from[to]; }));
  }
  return order;
}

// Held and Karp's method. For each set of visited machines and the last of them: the least delay through all others
// and back to machine 0.
Delays shortest_rests(const Delays& delays) {
  const int count = static_cast<int>(delays.size()), all = (1 << count) - 1;
  Delays rests(all + 1, std::vector(count, std::numeric_limits<double>::infinity()));
  for (int last = 0; last < count; ++last) rests[all][last] = delays[last][0];
  for (int set = all - 2; set > 0; set -= 2) {
    for (int next = 1; next < count; ++next) {
      for (int last = 0; last < count && (set >> next & 1) == 0; ++last)
        rests[set][last] = std::min(rests[set][last], delays[last][next] + rests[set | 1 << next][next]);
    }
  }
  return rests;
}

}  // namespace

std::vector<int> shortest_ring(const Delays& delays, Tolerance tolerance) {
  const auto slack_at = [&](double length) { return std::max(length * (tolerance.factor - 1), tolerance.ms); };
  const int count = static_cast<int>(delays.size());
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (count > kMaxExactMachines) {
    const std::vector<int> nearest = nearest_first(delays, order);
    const double length = length_of(delays, nearest);
    return length + slack_at(length) < length_of(delays, order) ? nearest : order;
  }

  const Delays rests = shortest_rests(delays);
  if (std::isinf(rests[1][0])) return order;
  double slack = slack_at(rests[1][0]);
  for (int place = 1, set = 1; place < count; set |= 1 << order[place++]) {
    const int last = order[place - 1];
    for (int next = 1; next < count; ++next) {
      const double detour = delays[last][next] + rests[set | 1 << next][next] - rests[set][last];
      if ((set >> next & 1) == 0 && detour <= slack) {
        order[place] = next;
        slack -= detour;
        break;
      }
    }
  }
  return order;
}

}  // namespace hunch::planner
