#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "distributed/ring/control_channel.h"

namespace hunch::ring {

// A stage that the user named.
struct Member {
  const std::string& address() const { return join.endpoint.address; }
  // What another stage needs to dial this one.
  wire::Peer peer() const;
  // As ControlChannel::await, but throws a Fault.
  wire::Report await(wire::Report::KindCase kind, double timeout_ms, const Layers::Progress& progress = {});

  Join join;
  bool is_spare = false;

  std::unique_ptr<ControlChannel> control;  // null while the stage is absent
  planner::Machine machine{};
  std::string ticket;  // of its present session; empty until it has answered the hello
  Stopwatch since_dial;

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

  Membership(Network& network, const wire::Signature& signature, std::span<const Join> joins,
             std::span<const Join> spares, const Timeouts& timeouts);

  // The user's stages in their order, and then the spares.
  std::span<Member> members() { return members_; }

  // Dials all members at once, and leaves each that answers with an unused session. A member that keeps failing is
  // skipped for a while, but no longer than `longest_backoff_ms`.
  void connect(double longest_backoff_ms = kNoLimit);
  // The same, but only for the members that are present.
  void reconnect();
  // Ends the member's session, and counts the fault against it.
  void record_failure(const Fault& fault);
  // Dials the absent stages now and then, without waiting. Returns whether a stage outside `ring` has answered.
  bool has_returned(std::span<Member* const> ring);
  // Whether the member is being skipped because of its failures.
  bool is_backing_off(const Member& member, double longest_ms = kNoLimit) const;

 private:
  void dial(Member& member);
  void await_welcomes();
  bool is_fresh(const Member& member) const;

  Network& network_;
  const Timeouts& timeouts_;
  wire::Order hello_;
  std::vector<Member> members_;
};

}  // namespace hunch::ring
