#include "distributed/ring/membership.h"

#include <random>
#include <set>

#include "base/error.h"

namespace hunch::ring {
namespace {

// A stage that is merely restarted should be taken back at once, so the first failures cost nothing. Each further one
// doubles the back-off, from Timeouts::redial to about four minutes. Ten minutes without a failure reset the count.
constexpr int kFailuresBeforeBackoff = 2;
constexpr int kMaxDoublings = 7;
constexpr double kMsToForgetFailures = 600'000;  // after so long without one, a stage counts as sound again

void disconnect(Member& member, const Error& cause) {
  member.control.reset();
  member.last_error = cause;
  member.since_error = {};
}

}  // namespace

Fault::Fault(Member& member, const Error& cause)
    : Error(cause.kind(), fmt::format("stage {}: {}", member.address(), cause.what())),
      member_(&member),
      cause_(cause) {}

wire::Peer Member::peer() const {
  wire::Peer peer;
  peer.set_address(address());
  peer.set_fingerprint(join.endpoint.fingerprint);
  peer.set_ticket(ticket);
  return peer;
}

wire::Report Member::await(wire::Report::KindCase kind, double timeout_ms, const Layers::Progress& progress) {
  try {
    return control->await(kind, timeout_ms, progress);
  } catch (const Error& cause) {
    throw Fault(*this, cause);
  }
}

Membership::Membership(Network& network, const wire::Signature& signature, std::span<const Join> joins,
                       std::span<const Join> spares, const Timeouts& timeouts)
    : network_(network), timeouts_(timeouts) {
  std::random_device random;
  *hello_.mutable_hello()->mutable_signature() = signature;
  hello_.mutable_hello()->set_coordinator(uint64_t{random()} << 32 | random());
  for (const Join& join : joins) members_.push_back({.join = join});
  for (const Join& join : spares) members_.push_back({.join = join, .is_spare = true});
  std::set<std::string> addresses;
  for (const Member& member : members_) {
    if (!addresses.insert(member.address()).second)
      fail(ErrorKind::invalid_argument, "the stage {} is named twice", member.address());
  }
}

void Membership::dial(Member& member) {
  member.control = std::make_unique<ControlChannel>(network_, member.join, timeouts_);
  member.control->send(hello_);
  member.ticket.clear();
  member.since_dial = {};
}

bool Membership::is_fresh(const Member& member) const {
  return member.control && !member.control->is_used() && !member.control->fault() &&
         member.since_dial.milliseconds() < timeouts_.session_reuse;
}

// Without a back-off, a stage that joins well and then fails at the same pass each time would stall a request for ever.
bool Membership::is_backing_off(const Member& member, double longest_ms) const {
  if (member.failures <= kFailuresBeforeBackoff) return false;
  const int doublings = std::min(member.failures - kFailuresBeforeBackoff - 1, kMaxDoublings);
  return member.since_failure.milliseconds() < std::min(timeouts_.redial * (1 << doublings), longest_ms);
}

void Membership::connect(double longest_backoff_ms) {
  for (Member& member : members_) {
    if (is_fresh(member)) continue;
    member.control.reset();
    if (!is_backing_off(member, longest_backoff_ms)) dial(member);
  }
  await_welcomes();
}

void Membership::reconnect() {
  for (Member& member : members_) {
    if (member.control && !is_fresh(member)) dial(member);
  }
  await_welcomes();
}

void Membership::await_welcomes() {
  for (Member& member : members_) {
    if (!member.control || !member.ticket.empty()) continue;
    try {
      const wire::Report report = member.control->await(wire::Report::kWelcome, timeouts_.reply);
      member.machine = {report.welcome().memory(), report.welcome().ms_per_byte(), !report.welcome().is_inexact()};
      member.ticket = report.welcome().ticket();
    } catch (const Error& cause) {
      disconnect(member, cause);
    }
  }
}

void Membership::record_failure(const Fault& fault) {
  Member& member = fault.member();
  disconnect(member, fault.cause());
  member.failures = member.since_failure.milliseconds() > kMsToForgetFailures ? 1 : member.failures + 1;
  member.since_failure = {};
}

bool Membership::has_returned(std::span<Member* const> ring) {
  for (Member& member : members_) {
    if (member.is_spare || std::ranges::count(ring, &member) > 0) continue;
    if (!member.control) {
      if (!is_backing_off(member) && member.since_error.milliseconds() >= timeouts_.redial) dial(member);
    } else if (const std::optional<Error> cause = member.control->fault()) {
      disconnect(member, *cause);
    } else if (member.control->has_report()) {
      return true;
    }
  }
  return false;
}

}  // namespace hunch::ring
