#include "distributed/ring/roster.h"

#include <random>
#include <set>

#include "base/error.h"

namespace hunch::ring {
namespace {

constexpr int kFreeStrikes = 2;
constexpr int kMaxDoublings = 7;
constexpr double kMsToForgive = 600'000;

void dismiss(Member& member, const Error& cause) {
  member.remote.reset();
  member.trouble = cause;
  member.since_trouble = {};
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
    return remote->await(kind, timeout_ms, progress);
  } catch (const Error& cause) {
    throw Fault(*this, cause);
  }
}

Roster::Roster(Network& network, const wire::Card& card, std::span<const Join> joins, std::span<const Join> spares,
               const Patience& patience)
    : network_(network), patience_(patience) {
  std::random_device random;
  *hello_.mutable_hello()->mutable_card() = card;
  hello_.mutable_hello()->set_coordinator(uint64_t{random()} << 32 | random());
  for (const Join& join : joins) members_.push_back({.join = join});
  for (const Join& join : spares) members_.push_back({.join = join, .is_spare = true});
  std::set<std::string> addresses;
  for (const Member& member : members_) {
    if (!addresses.insert(member.address()).second)
      fail(ErrorKind::invalid_argument, "the stage {} is named twice", member.address());
  }
}

void Roster::call(Member& member) {
  member.remote = std::make_unique<Remote>(network_, member.join, patience_);
  member.remote->send(hello_);
  member.ticket.clear();
  member.since_call = {};
}

bool Roster::is_fresh(const Member& member) const {
  return member.remote && !member.remote->is_used() && !member.remote->fault() &&
         member.since_call.milliseconds() < patience_.offer;
}

// Without this, a stage that joins well and then fails at the same pass each time would stall a request for ever.
bool Roster::is_benched(const Member& member, double longest_ms) const {
  if (member.strikes <= kFreeStrikes) return false;
  const int doublings = std::min(member.strikes - kFreeStrikes - 1, kMaxDoublings);
  return member.since_strike.milliseconds() < std::min(patience_.lookout * (1 << doublings), longest_ms);
}

void Roster::greet(double longest_bench_ms) {
  for (Member& member : members_) {
    if (is_fresh(member)) continue;
    member.remote.reset();
    if (!is_benched(member, longest_bench_ms)) call(member);
  }
  await_welcomes();
}

void Roster::greet_again() {
  for (Member& member : members_) {
    if (member.remote && !is_fresh(member)) call(member);
  }
  await_welcomes();
}

void Roster::await_welcomes() {
  for (Member& member : members_) {
    if (!member.remote || !member.ticket.empty()) continue;
    try {
      const wire::Report report = member.remote->await(wire::Report::kWelcome, patience_.reply);
      member.machine = {report.welcome().memory(), report.welcome().ms_per_byte(), !report.welcome().is_inexact()};
      member.ticket = report.welcome().ticket();
    } catch (const Error& cause) {
      dismiss(member, cause);
    }
  }
}

void Roster::blame(const Fault& fault) {
  Member& member = fault.member();
  dismiss(member, fault.cause());
  member.strikes = member.since_strike.milliseconds() > kMsToForgive ? 1 : member.strikes + 1;
  member.since_strike = {};
}

bool Roster::has_returned(std::span<Member* const> ring) {
  for (Member& member : members_) {
    if (member.is_spare || std::ranges::count(ring, &member) > 0) continue;
    if (!member.remote) {
      if (!is_benched(member) && member.since_trouble.milliseconds() >= patience_.lookout) call(member);
    } else if (const std::optional<Error> cause = member.remote->fault()) {
      dismiss(member, *cause);
    } else if (member.remote->has_report()) {
      return true;
    }
  }
  return false;
}

}  // namespace hunch::ring
