#include "distributed/planner/planner.h"

#include <algorithm>
#include <climits>
#include <limits>
#include <numeric>

#include "distributed/planner/ring_order.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::test {
namespace {

using namespace planner;
using testing::ElementsAre;

constexpr double kNever = std::numeric_limits<double>::infinity();

double slowest(const Demand& demand, std::span<const Machine> machines, const Ends& ends) {
  double most = 0;
  for (int i = 0, first = 0; i < machines.size(); first = ends[i++]) {
    const uint64_t bytes = demand.sum(first, ends[i]).weights + (i == 0 ? demand.head_reads + demand.drafter_reads : 0);
    most = std::max(most, static_cast<double>(bytes) * machines[i].ms_per_byte);
  }
  return most;
}

double best_of_all_cuts(const Demand& demand, std::span<const Machine> machines, int context) {
  const int layers = static_cast<int>(demand.layers.size());
  double best = kNever;
  for (int cuts = 0; cuts < 1 << (layers - 1); ++cuts) {
    Ends ends;
    for (int end = 1; end <= layers; ++end) {
      if (end == layers || (cuts >> (end - 1) & 1) != 0) ends.push_back(end);
    }
    if (ends.size() == machines.size() && fits(demand, machines, ends, context))
      best = std::min(best, slowest(demand, machines, ends));
  }
  return best;
}

TEST(Planner, BalancesAsWellAsTryingEveryCut) {
  int feasible = 0;
  for (uint64_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto bytes = [&](int most) { return static_cast<uint64_t>(random.between(1, most)); };
    Demand demand{{}, 64, INT32_MAX, bytes(50), bytes(200), bytes(200), bytes(100)};
    for (int layer = random.between(1, 10); layer > 0; --layer) demand.layers.push_back({bytes(100), bytes(4)});
    std::vector<Machine> machines(random.between(1, 5));
    for (Machine& machine : machines)
      machine = {random.one_in(5) ? UINT64_MAX : bytes(900), 1.0 * random.between(1, 9)};
    const int context = random.between(1, 500);

    const double best = best_of_all_cuts(demand, machines, context);
    const std::optional<Ends> ends = balance(demand, machines, context);
    ASSERT_EQ(ends.has_value(), best < kNever);
    if (!ends) continue;
    ++feasible;
    EXPECT_TRUE(fits(demand, machines, *ends, context));
    EXPECT_EQ(std::ranges::adjacent_find(*ends, std::greater_equal()), ends->end());
    EXPECT_EQ(slowest(demand, machines, *ends), best);
  }
  EXPECT_GT(feasible, 100);
  EXPECT_LT(feasible, 400);
}

TEST(Planner, LeavesAFifthOfMemoryAndAPageForDrafts) {
  const Demand demand{.layers = {{100, 10}, {200, 10}}, .page_positions = 64, .working = 50, .first_machine_bytes = 30};
  EXPECT_EQ(cache_room(demand, {500, 1}, 0, 1), 400 - 100 - 50 - 30);
  EXPECT_EQ(cache_room(demand, {500, 1}, 1, 2), 400 - 200 - 50);
  EXPECT_EQ(cache_room(demand, {100, 1}, 1, 2), 0);
  const std::vector<Machine> machines = {{500, 1}, {500, 1}};
  EXPECT_TRUE(fits(demand, machines, {1, 2}, 14 * 64));
  EXPECT_FALSE(fits(demand, machines, {1, 2}, 14 * 64 + 1));
}

TEST(Planner, TakesTheLongestContextThatEveryMachineHasRoomFor) {
  const Demand demand{.layers = {{100, 10}, {200, 10}}, .page_positions = 64, .working = 50, .first_machine_bytes = 30};
  const std::vector<Machine> machines = {{500, 1}, Machine::with_usable_memory(400)};
  EXPECT_EQ(context_room(demand, machines[0], 0, 1), 21 * 64);
  EXPECT_EQ(context_room(demand, machines[1], 1, 2), 14 * 64);
  const auto context = [&](int least, int most) {
    return make_plan(demand, machines, std::nullopt, least, most).value_or(Plan{}).context;
  };
  EXPECT_EQ(context(1, 100), 100);
  EXPECT_EQ(context(1, 10'000), 14 * 64);
  EXPECT_EQ(context(14 * 64 + 1, 10'000), 0);
}

TEST(Planner, PinsByCountsOrByFirstLayers) {
  const auto pin = [](std::vector<int> numbers) { return pinned_ends(numbers, 3, 10); };
  EXPECT_THAT(pin({2, 3, 5}), ElementsAre(2, 5, 10));
  EXPECT_THAT(pin({2, 5}), ElementsAre(2, 5, 10));
  const std::vector<std::vector<int>> wrong = {{2, 3, 4}, {0, 5, 5}, {-1, 6, 5}, {5, 2},       {5, 5},
                                               {5, 10},   {0, 5},    {5},        {1, 2, 3, 4}, {INT_MAX, INT_MAX, 12}};
  for (const std::vector<int>& numbers : wrong)
    EXPECT_THAT([&] { pin(numbers); }, FailsWith("`stages.layers` takes 3 counts"));
}

TEST(Planner, FindsTheShortestRing) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int count = seed < 190 ? random.between(2, 7) : random.between(14, 20);
    std::vector delays(count, std::vector<double>(count));
    for (std::vector<double>& from : delays) {
      for (double& delay : from) delay = random.one_in(5) ? kNever : random.below(100);
    }
    const auto length = [&](const std::vector<int>& order) {
      double sum = 0;
      for (int i = 0; i < count; ++i) sum += delays[order[i]][order[(i + 1) % count]];
      return sum;
    };
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    const std::vector<int> found = shortest_ring(delays, {});
    ASSERT_TRUE(std::ranges::is_permutation(found, order));
    EXPECT_EQ(found[0], 0);
    if (count > 13) continue;  // there it only promises some ring
    double best = length(order);
    while (std::next_permutation(order.begin() + 1, order.end())) best = std::min(best, length(order));
    EXPECT_EQ(length(found), best);
  }
}

TEST(Planner, NoiseInTheDelaysDoesNotChangeTheOrder) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    // Machines with odd numbers are at another site.
    const auto order = [&](int count, double between_sites) {
      std::vector delays(count, std::vector<double>(count));
      for (int from = 0; from < count; ++from) {
        for (int to = 0; to < count; ++to)
          delays[from][to] = (0.1 + between_sites * ((from + to) % 2)) * (1 + random.below(100) / 1000.0);
      }
      return shortest_ring(delays, {.factor = 1.25, .ms = 2});
    };
    EXPECT_THAT(order(5, 0.2), ElementsAre(0, 1, 2, 3, 4));
    EXPECT_THAT(order(5, 50), ElementsAre(0, 1, 3, 2, 4));
    EXPECT_TRUE(std::ranges::is_sorted(order(16, 0)));
    EXPECT_FALSE(std::ranges::is_sorted(order(16, 50)));
  }
}

}  // namespace
}  // namespace hunch::test
