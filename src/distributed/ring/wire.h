#pragma once

#include <stage.pb.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "distributed/ring/wire_limits.h"
#include "graph/stage.h"

// Turns messages into bytes and back. Reading checks every count and length, and throws an error that names the fault.
namespace hunch::ring {

inline constexpr uint32_t kProtocolVersion = 4;

// A call of Stage that changes the KV cache without computing. It is sent with the next pass.
struct Edit {
  enum class Kind { commit = 1, drop, truncate, fork, release };
  Kind kind;
  SequenceId sequence;
  int64_t target = 0;  // the node, or the sequence that a fork makes
  int length = 0;

  void apply_to(Stage& stage) const;
};

// One message on its way round the ring. It may have no nodes, and then only carries edits. The last stage's answer has
// neither edits nor nodes.
struct Pass {
  Pass() = default;
  Pass(Pass&&) = default;  // not copyable, since `segments` point into `nodes`
  Pass& operator=(Pass&&) = default;

  void set_segments(std::span<const Segment> from);
  // What the pass takes of the ring's credit: about its bytes in a stage's queue, and the same on every link.
  size_t credit_cost(int width) const;

  uint64_t serial = 0;
  std::vector<Edit> edits;
  std::vector<Segment> segments;
  std::vector<Node> nodes;
  bool is_skipped = false;  // cancelled: stages make its nodes, but compute nothing
  std::vector<float> rows;  // the residual stream; empty if the pass is skipped
  std::vector<float> taps;  // the outputs of the tapped layers so far; likewise

  // Timings, to which each machine adds.
  double work_ms = 0;     // computing
  double slowest_ms = 0;  // the longest that one machine or link was busy with it
  double held_ms = 0;     // spent on stages and in queues, and not in transit
};

std::string write_pass(const Pass& pass);
// Makes a link's other end answer with an empty message.
std::string write_probe(size_t bytes);

// Both return nothing for a probe. A pass of work has a row for each node, and at most `tap_width` tapped floats for
// each. An answer has rows, but no nodes.
std::optional<Pass> read_work(std::string_view message, int width, int tap_width = 0);
std::optional<Pass> read_answer(std::string_view message, int width, int tap_width = 0);

wire::Order read_order(std::string_view message);
wire::Report read_report(std::string_view message);
wire::Request read_request(std::string_view message);
wire::Delivery read_delivery(std::string_view message);

}  // namespace hunch::ring
