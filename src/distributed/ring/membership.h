#pragma once

#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "distributed/ring/control_channel.h"
#include "distributed/ring/layers.h"
#include "distributed/ring/supplier.h"
#include "hunch/types.h"

namespace hunch::ring {

// A stage that the user named.
struct Member {
  const std::string& address() const { return join.endpoint.address; }
  // What another stage needs to dial this one.
  wire::Peer peer() const;
  // As ControlChannel::await, but throws a Fault, unless the cause is this machine's file.
  wire::Report await(wire::Report::KindCase kind, double timeout_ms, const ControlChannel::OnProgress& progress = {});
  // The same for an order that takes long, whose progress goes to `reporter`.
  wire::Report await_work(wire::Report::KindCase kind, const Timeouts& timeouts, const Reporter& reporter);
  // Ends its session.
  void hang_up();

  Join join;
  bool is_spare = false;

  std::unique_ptr<ControlChannel> control;  // null while the stage is absent
  std::unique_ptr<Supplier> supplier;       // for the session of a stage without a model
  planner::Machine machine{};
  std::string ticket;  // of its present session; empty until it has answered the hello
  Stopwatch since_dial;
  // What a stage without a model is doing before it joins a ring that works without it.
  enum class Preparation { none, opening, loading } preparation = Preparation::none;
  std::optional<std::pair<int, int>> last_layers;  // the first and the end, when it was last in the ring

  Error last_error{ErrorKind::network, "it has not been called"};  // why the stage is absent
  Stopwatch since_error;
  int failures = 0;  // recent ones
  Stopwatch since_failure;
};

// An error, and the stage that caused it.
class Fault : public Error {
 public:
  Fault(Member& member, const Error& cause);

  Member& member() const { return *member_; }
  const Error& cause() const { return cause_; }

 private:
  Member* member_;
  Error cause_;
};

// Keeps track of which of the user's stages are reachable, and backs off from those that keep failing.
class Membership {
 public:
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  Membership(Network& network, Layers& layers, std::span<const Join> joins, std::span<const Join> spares,
             const Timeouts& timeouts, const Reporter& reporter);

  // The user's stages in their order, and then the spares.
  std::span<Member> members() { return members_; }

  // Dials all members at once, and leaves each that answers with an unused session. A member that keeps failing is
  // skipped for a while, but no longer than `longest_backoff_ms`.
  void connect(double longest_backoff_ms = kNoLimit);
  // The same, but only for the members that are present.
  void reconnect();
  // Ends the member's session, and counts the fault against it.
  void record_failure(const Fault& fault);
  // Dials the absent stages now and then, without waiting, and has those without a model fetch their last layers.
  // Returns whether a stage outside `ring` is ready, and no other is still preparing.
  bool has_returned(std::span<Member* const> ring);
  // Whether the member is being skipped because of its failures.
  bool is_backing_off(const Member& member, double longest_ms = kNoLimit) const;
  // How many different pieces each stage without a model has been sent, in all, since they were last forgotten.
  size_t pieces_sent() const;
  void forget_pieces_sent();

 private:
  void dial(Member& member);
  void offer_model(Member& member);
  void await_welcome(Member& member);
  void await_welcomes();
  void prepare(Member& member);
  bool is_fresh(const Member& member) const;

  Network& network_;
  const Timeouts& timeouts_;
  const Reporter& reporter_;
  PieceSource& pieces_;
  wire::Order hello_;
  mutable std::mutex sent_mutex_;
  std::set<std::pair<const Member*, uint32_t>> sent_;
  std::vector<Member> members_;
};

}  // namespace hunch::ring
