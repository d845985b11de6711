#include "distributed/ring/membership.h"

#include <random>
#include <set>

#include "base/error.h"
#include "distributed/ring/signature.h"

namespace hunch::ring {
namespace {

// A stage that is merely restarted should be taken back at once, so the first failures cost nothing. Each further one
// doubles the back-off, from Timeouts::redial to about four minutes. Ten minutes without a failure reset the count.
constexpr int kFailuresBeforeBackoff = 2;
constexpr int kMaxDoublings = 7;
constexpr double kMsToForgetFailures = 600'000;  // after so long without one, a stage counts as sound again

void disconnect(Member& member, const Error& cause) {
  member.hang_up();
  member.last_error = cause;
  member.since_error = {};
}

planner::Machine machine_in(const wire::Report::Welcome& welcome) {
  return {welcome.memory(), welcome.ms_per_byte(), !welcome.is_inexact(),
          welcome.has_storage() ? welcome.storage() : UINT64_MAX};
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

wire::Report Member::await(wire::Report::KindCase kind, double timeout_ms, const ControlChannel::OnProgress& progress) {
  try {
    return control->await(kind, timeout_ms, progress);
  } catch (const Error& cause) {
    if (const std::optional<Error> own = supplier ? supplier->read_error() : std::nullopt) throw Error(*own);
    throw Fault(*this, cause);
  }
}

wire::Report Member::await_work(wire::Report::KindCase kind, const Timeouts& timeouts, const Reporter& reporter) {
  return await(kind, timeouts.progress, [&](const wire::Report::Progress& progress) {
    const char* task = progress.task() == wire::Report::Progress::CHECKING    ? "Checking the layers on "
                       : progress.task() == wire::Report::Progress::RECEIVING ? "Sending layers to "
                                                                              : "Loading on ";
    reporter.progress(task + address(), progress.done(), progress.total());
  });
}

void Member::hang_up() {
  control.reset();
  supplier.reset();
}

Membership::Membership(Network& network, Layers& layers, std::span<const Join> joins, std::span<const Join> spares,
                       const Timeouts& timeouts, const Reporter& reporter)
    : network_(network), timeouts_(timeouts), reporter_(reporter), pieces_(*layers.pieces()) {
  std::random_device random;
  *hello_.mutable_hello()->mutable_signature() = signature_of(layers.facts());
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
  member.supplier.reset();
  member.control->send(hello_);
  member.ticket.clear();
  member.since_dial = {};
  member.preparation = Member::Preparation::none;
}

void Membership::offer_model(Member& member) {
  member.supplier = std::make_unique<Supplier>(network_.dial(member.join.endpoint, Call::supply, member.ticket),
                                               pieces_, [this, &member](uint32_t index) {
                                                 const std::lock_guard lock(sent_mutex_);
                                                 sent_.emplace(&member, index);
                                               });
  const std::vector<uint32_t> first_needed = pieces_.first_needed();
  wire::Order order;
  order.mutable_open()->set_pieces(pieces_.count());
  order.mutable_open()->mutable_first_needed()->Add(first_needed.begin(), first_needed.end());
  member.control->send(order);
}

size_t Membership::pieces_sent() const {
  const std::lock_guard lock(sent_mutex_);
  return sent_.size();
}

void Membership::forget_pieces_sent() {
  const std::lock_guard lock(sent_mutex_);
  sent_.clear();
}

bool Membership::is_fresh(const Member& member) const {
  return member.control && !member.control->is_used() && !member.control->fault() &&
         member.preparation == Member::Preparation::none && member.since_dial.milliseconds() < timeouts_.session_reuse;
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
    member.hang_up();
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

void Membership::await_welcome(Member& member) {
  const wire::Report report = member.control->await(wire::Report::kWelcome, timeouts_.reply);
  member.machine = machine_in(report.welcome());
  member.ticket = report.welcome().ticket();
  if (report.welcome().needs_model()) offer_model(member);
}

void Membership::await_welcomes() {
  std::vector<Member*> opening;
  for (Member& member : members_) {
    if (!member.control || !member.ticket.empty()) continue;
    try {
      await_welcome(member);
      if (member.supplier) opening.push_back(&member);
    } catch (const Error& cause) {
      disconnect(member, cause);
    }
  }
  for (Member* member : opening) {
    try {
      member->machine = machine_in(member->await_work(wire::Report::kWelcome, timeouts_, reporter_).welcome());
    } catch (const Fault& fault) {
      record_failure(fault);  // or one that can never open the model would break a running ring at each call
    } catch (const Error&) {
      for (Member* each : opening) each->hang_up();
      throw;
    }
  }
}

void Membership::record_failure(const Fault& fault) {
  Member& member = fault.member();
  disconnect(member, fault.cause());
  member.failures = member.since_failure.milliseconds() > kMsToForgetFailures ? 1 : member.failures + 1;
  member.since_failure = {};
}

// Takes the next step of a returning stage, if it has finished the last. Throws if it has failed.
void Membership::prepare(Member& member) {
  using Preparation = Member::Preparation;
  if (const std::optional<Error> cause = member.control->fault()) throw Error(*cause);
  if (!member.control->has_report()) return;
  if (member.preparation == Preparation::loading) {
    member.control->await(wire::Report::kLoaded, timeouts_.reply);
    member.preparation = Preparation::none;
  } else if (member.preparation == Preparation::opening) {
    member.machine = machine_in(member.control->await(wire::Report::kWelcome, timeouts_.reply).welcome());
    member.preparation = member.last_layers ? Preparation::loading : Preparation::none;
    if (!member.last_layers) return;
    wire::Order order;
    order.mutable_load()->set_first(member.last_layers->first);
    order.mutable_load()->set_end(member.last_layers->second);
    member.control->send(order);
    reporter_.notice(fmt::format("Stage {} has answered, and joins once it has its layers", member.address()));
  } else {
    await_welcome(member);
    if (member.supplier) member.preparation = Preparation::opening;
  }
}

bool Membership::has_returned(std::span<Member* const> ring) {
  bool is_any_ready = false, is_any_preparing = false;
  for (Member& member : members_) {
    if (member.is_spare || std::ranges::count(ring, &member) > 0) continue;
    if (!member.control) {
      if (!is_backing_off(member) && member.since_error.milliseconds() >= timeouts_.redial) dial(member);
      continue;
    }
    try {
      prepare(member);
      is_any_ready |= !member.ticket.empty();
      is_any_preparing |= member.preparation != Member::Preparation::none;
    } catch (const Error& cause) {
      if (member.preparation == Member::Preparation::none) {
        disconnect(member, cause);
        continue;
      }
      // It may have room for fewer layers than before, which only a new plan can give it.
      if (cause.kind() != ErrorKind::network) member.last_layers.reset();
      const Fault fault(member, cause);
      reporter_.notice(fmt::format("Could not take back {}", fault.what()));
      record_failure(fault);
    }
  }
  return is_any_ready && !is_any_preparing;
}

}  // namespace hunch::ring
