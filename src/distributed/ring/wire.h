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

inline constexpr uint32_t kProtocolVersion = 2;

// A call that changes a cache without computing. It rides on the next pass.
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
  // What it takes of a ring's credit: about its bytes in a stage's queue, and the same on every link.
  size_t charge(int width) const;

  uint64_t serial = 0;
  std::vector<Edit> edits;
  std::vector<Segment> segments;
  std::vector<Node> nodes;
  bool is_skipped = false;
  std::vector<float> rows;  // none if it is skipped
  std::vector<float> taps;  // likewise

  double work_ms = 0;
  double slowest_ms = 0;
  double held_ms = 0;  // on stages and behind other messages, as against travelling
};

std::string write_pass(const Pass& pass);
// Makes a link's other end answer with an empty message.
std::string write_probe(size_t bytes);

// Both give nothing for a probe. Work has a row for each node, and an answer has only rows. A node has at most
// `taps` further ones.
std::optional<Pass> read_work(std::string_view message, int width, int taps = 0);
std::optional<Pass> read_answer(std::string_view message, int width, int taps = 0);

wire::Order read_order(std::string_view message);
wire::Report read_report(std::string_view message);

}  // namespace hunch::ring
