#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "distributed/ring/remote.h"

namespace hunch::ring {

// A stage that the user named.
struct Member {
  const std::string& address() const { return join.endpoint.address; }
  // For another stage to call it with.
  wire::Peer peer() const;
  // As Remote::await, but throws a Fault.
  wire::Report await(wire::Report::KindCase kind, double timeout_ms, const Layers::Progress& progress = {});

  Join join;
  bool is_spare = false;

  std::unique_ptr<Remote> remote;  // null while it is absent
  planner::Machine machine{};
  std::string ticket;  // empty until it has answered
  Stopwatch since_call;

  Error trouble{ErrorKind::network, "it has not been called"};  // why it is absent
  Stopwatch since_trouble;
  int strikes = 0;
  Stopwatch since_strike;
};

// An error, and the stage to blame for it.
class Fault : public Error {
 public:
  Fault(Member& member, const Error& cause);

  Member& member() const { return *member_; }
  const Error& cause() const { return cause_; }

 private:
  Member* member_;
  Error cause_;
};

// Keeps track of which stages can be had.
class Roster {
 public:
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  Roster(Network& network, const wire::Card& card, std::span<const Join> joins, std::span<const Join> spares,
         const Patience& patience);

  // The user's stages in their order, and then the spares.
  std::span<Member> members() { return members_; }

  // Gets an unused session with each that answers, all at once. Those that keep failing are left out for a while, but
  // no longer than `longest_bench_ms`.
  void greet(double longest_bench_ms = kNoLimit);
  // The same, but only with those that are present.
  void greet_again();
  // Ends the member's session, and counts the fault against it.
  void blame(const Fault& fault);
  // Calls the absent stages now and then, without waiting. Returns whether one outside `ring` has answered.
  bool has_returned(std::span<Member* const> ring);
  // Whether it is being left out for its failures.
  bool is_benched(const Member& member, double longest_ms = kNoLimit) const;

 private:
  void call(Member& member);
  void await_welcomes();
  bool is_fresh(const Member& member) const;

  Network& network_;
  const Patience& patience_;
  wire::Order hello_;
  std::vector<Member> members_;
};

}  // namespace hunch::ring
