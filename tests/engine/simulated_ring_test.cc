#include "bench/simulated_ring.h"

#include <cmath>

#include "bench/simulated_tcp.h"
#include "engine/scripts.h"

namespace hunch::test {
namespace {

// Three machines 5 ms apart, each of which takes 30 ms for a pass.
struct ThreeMachines {
  explicit ThreeMachines(int shared_cores)
      : ring(std::make_unique<ScriptedStage>(writes_prose),
             {.shares = {1, 1, 1}, .pass = PassTime{30, 0}, .delay = [] { return 5; }, .shared_cores = shared_cores},
             clock) {}

  Pending<Values> send(SequenceId sequence) {
    const Node node{0, kTip, true};
    const Segment segment{sequence, {&node, 1}, 1, /*window=*/1};
    return ring.extend({&segment, 1}, {.tokens = {1}});
  }

  double clock = 0;
  SimulatedRing ring;
};

TEST(RingSimulation, MachinesThatShareCoresSlowEachOther) {
  const auto milliseconds_a_pass = [](int shared_cores) {
    ThreeMachines three(shared_cores);
    Pending<Values> last;
    for (SequenceId sequence = 0; sequence < 100; ++sequence) last = three.send(sequence);
    EXPECT_TRUE(three.ring.await(last, 1e6));
    return three.clock / 100;
  };
  EXPECT_NEAR(milliseconds_a_pass(0), (100 * 30 + 2 * 30 + 3 * 5) / 100.0, 1e-3);
  EXPECT_NEAR(milliseconds_a_pass(2), 45, 1);
  EXPECT_NEAR(milliseconds_a_pass(1), 90, 1);
}

TEST(RingSimulation, ACancelStopsAMachineWhenItArrives) {
  ThreeMachines three(0);
  Pending<Values> answer = three.send(0);
  EXPECT_FALSE(three.ring.await(answer, 10));
  three.ring.cancel(0, 1, 1);
  ASSERT_TRUE(three.ring.await(answer, 1e6));
  EXPECT_NEAR(three.clock, 30 + 10 + 3 * 5, 1e-3);
  EXPECT_TRUE(answer.get().blocks.empty());
}

// RFC 9438's formula for the mean window assumes evenly spaced losses, and random ones allow somewhat more.
TEST(RingSimulation, TcpHasTheMeanWindowOfCubic) {
  constexpr double kPackets = 1e6;
  const double round_trips = SimulatedTcp(100, 1e-4, 0).send(0, 1448 * kPackets) / 100;
  const double expected = 1.054 * std::pow(0.1 / 1e-4, 0.75);
  EXPECT_GT(kPackets / round_trips, 0.9 * expected);
  EXPECT_LT(kPackets / round_trips, 1.5 * expected);
}

TEST(RingSimulation, TcpStartsSlowlyAndAgainAfterIdling) {
  SimulatedTcp tcp(100, 0, 0);
  constexpr double kBytes = 1448 * 60;  // in windows of 10, 20 and 40 packets
  EXPECT_EQ(tcp.send(0, kBytes), 200);
  EXPECT_EQ(tcp.send(400, kBytes), 0);
  EXPECT_EQ(tcp.send(9000, kBytes), 200);
}

}  // namespace
}  // namespace hunch::test
