#include "distributed/planner/planner.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"

namespace hunch::planner {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

uint64_t room_beside(const Demand& demand, const Machine& machine, uint64_t weights, bool is_first) {
  const uint64_t usable = machine.memory - machine.memory / 5;
  return usable - std::min(usable, weights + demand.working + (is_first ? demand.first_machine_bytes : 0));
}

bool holds(const Demand& demand, const Machine& machine, Demand::Layer share, bool is_first, int context) {
  if (share.weights > machine.storage) return false;
  // The drafts take one more page, and a checkpoint takes a second copy of the fixed part.
  const uint64_t pages = ceil_div(context, demand.page_positions) + 1;
  return share.page * pages + 2 * share.fixed <= room_beside(demand, machine, share.weights, is_first);
}

}  // namespace

Demand::Layer Demand::sum(int first, int end) const {
  Layer total{0, 0};
  for (int layer = first; layer < end; ++layer) total = total + layers[layer];
  return total;
}

uint64_t cache_room(const Demand& demand, const Machine& machine, int first, int end) {
  return room_beside(demand, machine, demand.sum(first, end).weights, first == 0);
}

// The inverse of `holds`.
int64_t context_room(const Demand& demand, const Machine& machine, int first, int end) {
  const Demand::Layer share = demand.sum(first, end);
  const uint64_t room = cache_room(demand, machine, first, end);
  const uint64_t pages = (room - std::min(room, 2 * share.fixed)) / std::max<uint64_t>(share.page, 1);
  return (static_cast<int64_t>(std::min<uint64_t>(pages, std::numeric_limits<int>::max())) - 1) * demand.page_positions;
}

bool fits(const Demand& demand, std::span<const Machine> machines, const Ends& ends, int context) {
  for (int i = 0, first = 0; i < machines.size(); first = ends[i++]) {
    if (!holds(demand, machines[i], demand.sum(first, ends[i]), i == 0, context)) return false;
  }
  return true;
}

std::optional<Ends> balance(const Demand& demand, std::span<const Machine> machines, int context) {
  // best[i][end] is the best division of the layers before `end` among the first `i` machines. The total time breaks
  // ties, so that the other machines are used well even where memory has fixed the slowest one's share.
  struct Best {
    std::pair<double, double> slowest_and_total{kNever, kNever};
    int first = 0;  // the first layer of the last of these machines
  };
  const int layers = static_cast<int>(demand.layers.size());
  std::vector<std::vector<Best>> best(machines.size() + 1, std::vector<Best>(layers + 1));
  best[0][0].slowest_and_total = {0, 0};
  for (int i = 0; i < machines.size(); ++i) {
    const uint64_t extra = i == 0 ? demand.head_reads + demand.drafter_reads : 0;
    for (int first = 0; first < layers && first <= demand.last_cut; ++first) {
      const auto [slowest, total] = best[i][first].slowest_and_total;
      Demand::Layer share{0, 0};
      for (int end = first + 1; end <= layers && slowest < kNever; ++end) {
        share = share + demand.layers[end - 1];
        if (!holds(demand, machines[i], share, i == 0, context)) break;
        const double time = static_cast<double>(share.weights + extra) * machines[i].ms_per_byte;
        const std::pair cost{std::max(slowest, time), total + time};
        if (cost < best[i + 1][end].slowest_and_total) best[i + 1][end] = {cost, first};
      }
    }
  }
  if (best.back()[layers].slowest_and_total.first == kNever) return std::nullopt;
  Ends ends(machines.size(), layers);
  for (size_t i = machines.size() - 1; i > 0; --i) ends[i - 1] = best[i + 1][ends[i]].first;
  return ends;
}

std::optional<Plan> make_plan(const Demand& demand, std::span<const Machine> machines, const std::optional<Ends>& fixed,
                              int least_context, int most_context) {
  Plan plan;
  const auto take = [&](int context) {
    const std::optional<Ends> ends = fixed ? fixed : balance(demand, machines, context);
    if (!ends || !fits(demand, machines, *ends, context)) return false;
    plan = {*ends, context};
    return true;
  };
  if (take(most_context)) return plan;
  if (!take(least_context)) return std::nullopt;
  for (int too_long = most_context; plan.context + 1 < too_long;) {
    if (const int middle = (plan.context + too_long) / 2; !take(middle)) too_long = middle;
  }
  return plan;
}

Ends pinned_ends(std::span<const int> numbers, int machines, int layers) {
  Ends ends(numbers.begin(), numbers.end());
  const bool is_in_range = std::ranges::all_of(numbers, [&](int number) { return number >= 1 && number <= layers; });
  if (numbers.size() != machines) {
    ends.push_back(layers);
  } else if (is_in_range) {
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
  }
  if (!is_in_range || ends.size() != machines || ends.back() != layers ||
      std::ranges::adjacent_find(ends, std::greater_equal()) != ends.end()) {
    fail(ErrorKind::invalid_argument,
         "`stages.layers` takes {} counts that add up to the model's {} layers, the coordinator's first, or the first "
         "layer "
         "of each stage in rising order; every machine needs at least one layer",
         machines, layers);
  }
  return ends;
}

}  // namespace hunch::planner
