#include "distributed/ring/circuit.h"

#include <deque>
#include <mutex>

#include "base/error.h"
#include "graph/language_model.h"

namespace hunch::ring {
namespace {

constexpr double kOverdueFactor = 20;  // over a pass's expected time

struct Flight {
  uint64_t serial;
  size_t charge;
  size_t nodes;
  int wanted_rows;
  double expected_ms;
  std::vector<std::pair<SequenceId, WindowId>> live;  // its segments that are not cancelled
  std::optional<Pass> held;                           // until there is credit
  Stopwatch since_sent;
  std::promise<Values> answer;
};

}  // namespace

// What the caller's thread and the network's share. Handlers hold it weakly, so that its links end with the circuit.
class Circuit::Flights {
 public:
  Flights(int width, int taps, int machines)
      : width_(width), taps_(taps), credit_(credit_bytes((1 + taps) * width, machines)) {}

  Pending<Values> add(Pass pass, double expected_ms) {
    const std::lock_guard lock(mutex_);
    if (flights_.empty()) since_oldest_ = {};
    pass.serial = ++serial_;
    Flight& flight = flights_.emplace_back(
        Flight{.serial = serial_,
               .charge = pass.charge((1 + taps_) * width_),
               .nodes = pass.nodes.size(),
               .wanted_rows = static_cast<int>(std::ranges::count(pass.nodes, true, &Node::wants_output)),
               .expected_ms = expected_ms});
    for (const Segment& segment : pass.segments) flight.live.emplace_back(segment.sequence, segment.window);
    flight.held = std::move(pass);
    send_held();
    return flight.answer.get_future();
  }

  // Stages hear of whole passes, by serial number. Unlike a sequence's id, that is never used again, so a late cancel
  // cannot hit a live window.
  wire::Order cancel(SequenceId sequence, WindowId first, WindowId last) {
    const auto is_named = [&](const auto& segment) {
      return segment.first == sequence && segment.second != 0 && segment.second >= first && segment.second <= last;
    };
    wire::Order order;
    const std::lock_guard lock(mutex_);
    for (Flight& flight : flights_) {
      if (std::erase_if(flight.live, is_named) == 0 || !flight.live.empty()) continue;
      if (flight.held) {
        flight.held->is_skipped = true;
        flight.held->rows = {};
        flight.held->taps = {};
      } else if (order.cancel().serials_size() < kMaxControlBytes / 16) {
        order.mutable_cancel()->add_serials(flight.serial);
      }
    }
    return order;
  }

  void take_answer(std::string_view message) {
    std::optional<Pass> pass = read_answer(message, width_, taps_);
    if (!pass) return return_link->send("");
    const std::lock_guard lock(mutex_);
    if (sent_ == 0 || pass->serial != flights_.front().serial)
      fail(ErrorKind::invalid_argument, "a malformed message: the answer to pass {} is out of order", pass->serial);
    Flight& flight = flights_.front();
    if (pass->is_skipped ? !flight.live.empty() : pass->rows.size() != size_t{1} * flight.wanted_rows * width_) {
      fail(ErrorKind::invalid_argument, "a malformed message: an answer of {} rows where {} were due",
           pass->rows.size() / width_, flight.wanted_rows);
    }
    if (!pass->is_skipped && pass->taps.size() != flight.nodes * taps_ * width_) {
      fail(ErrorKind::invalid_argument, "a malformed message: an answer of {} tapped rows where {} were due",
           pass->taps.size() / width_, flight.nodes * taps_);
    }
    Values values{.trip = Trip{.work = pass->work_ms,
                               .slowest = pass->slowest_ms,
                               .delay = std::max(flight.since_sent.milliseconds() - pass->held_ms, 0.0)}};
    if (!pass->is_skipped) values.blocks[kHidden] = {width_, std::move(pass->rows)};
    if (!pass->is_skipped && taps_ > 0) values.blocks[kTaps] = {taps_ * width_, std::move(pass->taps)};
    flight.answer.set_value(std::move(values));
    credit_ += flight.charge;
    flights_.pop_front();
    --sent_;
    since_oldest_ = {};
    send_held();
  }

  // Does not read `stage`: this may run while the ring is being destroyed.
  void break_at(Member* stage, const Error& cause) {
    const std::lock_guard lock(mutex_);
    if (!fault_) fault_.emplace(stage, cause);
  }

  std::optional<Fault> fault() const {
    const std::lock_guard lock(mutex_);
    return fault_ ? std::optional(Fault(*fault_->first, fault_->second)) : std::nullopt;
  }

  // The serial number of the oldest pass, if it is.
  std::optional<uint64_t> overdue(double slack_ms) const {
    const std::lock_guard lock(mutex_);
    if (flights_.empty() || since_oldest_.milliseconds() < slack_ms + kOverdueFactor * flights_.front().expected_ms)
      return std::nullopt;
    return flights_.front().serial;
  }

  // Set before the first pass.
  std::optional<Outlet> outlet;
  std::unique_ptr<Link> return_link;

 private:
  void send_held() {
    for (; sent_ < flights_.size() && flights_[sent_].charge <= credit_; ++sent_) {
      Flight& flight = flights_[sent_];
      credit_ -= flight.charge;
      flight.since_sent = {};
      if (outlet && flight.held) outlet->send(*flight.held);
      flight.held.reset();
    }
  }

  const int width_;
  const int taps_;
  mutable std::mutex mutex_;
  size_t credit_;
  uint64_t serial_ = 0;
  std::deque<Flight> flights_;
  size_t sent_ = 0;  // the first so many
  Stopwatch since_oldest_;
  std::optional<std::pair<Member*, Error>> fault_;
};

Circuit::Circuit(std::vector<Member*> stages, int width, int taps, double slowness, Network& network,
                 const Patience& patience)
    : stages_(std::move(stages)), slowness_(slowness), patience_(patience) {
  const int machines = static_cast<int>(stages_.size()) + 1;
  flights_ = std::make_shared<Flights>(width, taps, machines);
  const std::weak_ptr<Flights> weak = flights_;
  const auto blaming = [&](Member& stage) {
    return [weak, stage = &stage](const Error& cause) {
      if (const auto flights = weak.lock()) flights->break_at(stage, cause);
    };
  };

  Member& first = *stages_.front();
  Member& last = *stages_.back();
  flights_->return_link = network.dial(last.join.endpoint, Call::answers, last.ticket);
  flights_->return_link->start({.on_message =
                                    [weak](const std::string& message) {
                                      if (const auto flights = weak.lock()) flights->take_answer(message);
                                    },
                                .on_close = blaming(last)});
  for (size_t i = 0; i < stages_.size(); ++i) {
    wire::Order order;
    order.mutable_connect()->set_machines(machines);
    if (i + 1 < stages_.size()) *order.mutable_connect()->mutable_next() = stages_[i + 1]->peer();
    stages_[i]->remote->send(order);
  }
  try {
    Outlet& outlet =
        flights_->outlet.emplace(network.dial(first.join.endpoint, Call::work, first.ticket), blaming(first));
    links_.push_back(outlet.measure(width, patience.reply));
  } catch (const Error& cause) {
    throw Fault(first, first.remote->fault().value_or(cause));
  }
  for (Member* stage : stages_) {
    const wire::Report report = stage->await(wire::Report::kMeasured, patience.progress);
    links_.push_back({report.measured().delay_ms(), report.measured().bytes_per_ms()});
  }
}

Pending<Values> Circuit::send(Pass pass) {
  double expected_ms = pass.work_ms * slowness_;
  for (const LinkSpeed& link : links_)
    expected_ms += link.delay_ms + link.transmit_ms((pass.rows.size() + pass.taps.size()) * sizeof(float));
  return flights_->add(std::move(pass), expected_ms);
}

void Circuit::cancel(SequenceId sequence, WindowId first, WindowId last) {
  const wire::Order order = flights_->cancel(sequence, first, last);
  if (!order.has_cancel()) return;
  for (Member* stage : stages_) stage->remote->send(order);
}

std::optional<Fault> Circuit::fault() const {
  // From the end, since a stage that fails takes the one before it along.
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    if (const std::optional<Error> cause = (*stage)->remote->fault()) return Fault(**stage, *cause);
  }
  if (std::optional<Fault> broken = flights_->fault()) return broken;
  const std::optional<uint64_t> serial = flights_->overdue(patience_.overdue);
  if (!serial) return std::nullopt;
  const auto holder = std::find_if(stages_.begin(), stages_.end() - 1,
                                   [&](const Member* stage) { return stage->remote->forwarded() < *serial; });
  return Fault(**holder, {ErrorKind::network, "it is alive, but a pass has stuck there or on a link beside it"});
}

}  // namespace hunch::ring
