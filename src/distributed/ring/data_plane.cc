#include "distributed/ring/data_plane.h"

#include <deque>
#include <mutex>

#include "base/error.h"
#include "graph/language_model.h"

namespace hunch::ring {
namespace {

// A pass counts as stuck after this multiple of its expected time. That time is a rough estimate, and a false alarm
// breaks the ring, so the factor is large.
constexpr double kOverdueFactor = 20;

struct PassInFlight {
  uint64_t serial;
  size_t credit_cost;
  size_t nodes;
  int wanted_rows;
  double expected_ms;
  std::vector<std::pair<SequenceId, WindowId>> live;  // its segments that are not cancelled
  std::optional<Pass> held;                           // the pass itself, while it waits for credit
  Stopwatch since_sent;
  std::promise<Values> answer;
};

}  // namespace

// The state that the caller's thread and the network's share. Handlers hold it weakly, so that its links close when the
// DataPlane is destroyed.
class DataPlane::InFlight {
 public:
  InFlight(int width, int tap_width, int machines)
      : width_(width), tap_width_(tap_width), credit_(credit_bytes(width + tap_width, machines)) {}

  Pending<Values> add(Pass pass, double expected_ms) {
    const std::lock_guard lock(mutex_);
    if (passes_.empty()) since_oldest_ = {};
    pass.serial = ++serial_;
    PassInFlight& flight = passes_.emplace_back(
        PassInFlight{.serial = serial_,
                     .credit_cost = pass.credit_cost(width_ + tap_width_),
                     .nodes = pass.nodes.size(),
                     .wanted_rows = static_cast<int>(std::ranges::count(pass.nodes, true, &Node::wants_output)),
                     .expected_ms = expected_ms});
    for (const Segment& segment : pass.segments) flight.live.emplace_back(segment.sequence, segment.window);
    flight.held = std::move(pass);
    send_held();
    return flight.answer.get_future();
  }

  // A cancel names whole passes, by serial number. Unlike a sequence's id, a serial number is never reused, so a late
  // cancel cannot hit a live window.
  wire::Order cancel(SequenceId sequence, WindowId first, WindowId last) {
    const auto is_named = [&](const auto& segment) {
      return segment.first == sequence && segment.second != 0 && segment.second >= first && segment.second <= last;
    };
    wire::Order order;
    const std::lock_guard lock(mutex_);
    for (PassInFlight& flight : passes_) {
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
    std::optional<Pass> pass = read_answer(message, width_, tap_width_);
    if (!pass) return return_link->send("");
    const std::lock_guard lock(mutex_);
    if (sent_ == 0 || pass->serial != passes_.front().serial)
      fail(ErrorKind::invalid_argument, "a malformed message: the answer to pass {} is out of order", pass->serial);
    PassInFlight& flight = passes_.front();
    if (pass->is_skipped ? !flight.live.empty() : pass->rows.size() != size_t{1} * flight.wanted_rows * width_) {
      fail(ErrorKind::invalid_argument, "a malformed message: an answer of {} rows where {} were due",
           pass->rows.size() / width_, flight.wanted_rows);
    }
    if (!pass->is_skipped && pass->taps.size() != flight.nodes * tap_width_) {
      fail(ErrorKind::invalid_argument, "a malformed message: an answer of {} tapped numbers where {} were due",
           pass->taps.size(), flight.nodes * tap_width_);
    }
    Values values{.trip = Trip{.work = pass->work_ms,
                               .slowest = pass->slowest_ms,
                               .delay = std::max(flight.since_sent.milliseconds() - pass->held_ms, 0.0)}};
    if (!pass->is_skipped) values.blocks[kHidden] = {width_, std::move(pass->rows)};
    if (!pass->is_skipped && tap_width_ > 0) values.blocks[kTaps] = {tap_width_, std::move(pass->taps)};
    flight.answer.set_value(std::move(values));
    credit_ += flight.credit_cost;
    passes_.pop_front();
    --sent_;
    since_oldest_ = {};
    send_held();
  }

  // Records the first fault. It must not read `*stage`, since it may run while the ring is being destroyed.
  void break_at(Member* stage, const Error& cause) {
    const std::lock_guard lock(mutex_);
    if (!fault_) fault_.emplace(stage, cause);
  }

  std::optional<Fault> fault() const {
    const std::lock_guard lock(mutex_);
    return fault_ ? std::optional(Fault(*fault_->first, fault_->second)) : std::nullopt;
  }

  // The serial number of the oldest pass, if that pass is overdue.
  std::optional<uint64_t> overdue(double slack_ms) const {
    const std::lock_guard lock(mutex_);
    if (passes_.empty() || since_oldest_.milliseconds() < slack_ms + kOverdueFactor * passes_.front().expected_ms)
      return std::nullopt;
    return passes_.front().serial;
  }

  // Set before the first pass.
  std::optional<PassSender> sender;
  std::unique_ptr<Link> return_link;

 private:
  void send_held() {
    for (; sent_ < passes_.size() && passes_[sent_].credit_cost <= credit_; ++sent_) {
      PassInFlight& flight = passes_[sent_];
      credit_ -= flight.credit_cost;
      flight.since_sent = {};
      if (sender && flight.held) sender->send(*flight.held);
      flight.held.reset();
    }
  }

  const int width_;
  const int tap_width_;
  mutable std::mutex mutex_;
  size_t credit_;
  uint64_t serial_ = 0;
  std::deque<PassInFlight> passes_;
  size_t sent_ = 0;  // how many of `passes_`, from the front, have been sent
  Stopwatch since_oldest_;
  std::optional<std::pair<Member*, Error>> fault_;
};

DataPlane::DataPlane(std::vector<Member*> stages, int width, int tap_width, double stage_time_ratio, Network& network,
                     const Timeouts& timeouts)
    : stages_(std::move(stages)), stage_time_ratio_(stage_time_ratio), timeouts_(timeouts) {
  const int machines = static_cast<int>(stages_.size()) + 1;
  in_flight_ = std::make_shared<InFlight>(width, tap_width, machines);
  const std::weak_ptr<InFlight> weak = in_flight_;
  const auto fault_of = [&](Member& stage) {
    return [weak, stage = &stage](const Error& cause) {
      if (const auto in_flight = weak.lock()) in_flight->break_at(stage, cause);
    };
  };

  Member& first = *stages_.front();
  Member& last = *stages_.back();
  in_flight_->return_link = network.dial(last.join.endpoint, Call::answers, last.ticket);
  in_flight_->return_link->start({.on_message =
                                      [weak](const std::string& message) {
                                        if (const auto in_flight = weak.lock()) in_flight->take_answer(message);
                                      },
                                  .on_close = fault_of(last)});
  for (size_t i = 0; i < stages_.size(); ++i) {
    wire::Order order;
    order.mutable_connect()->set_machines(machines);
    if (i + 1 < stages_.size()) *order.mutable_connect()->mutable_next() = stages_[i + 1]->peer();
    stages_[i]->control->send(order);
  }
  try {
    PassSender& sender =
        in_flight_->sender.emplace(network.dial(first.join.endpoint, Call::work, first.ticket), fault_of(first));
    links_.push_back(sender.measure(width, timeouts.reply));
  } catch (const Error& cause) {
    throw Fault(first, first.control->fault().value_or(cause));
  }
  for (Member* stage : stages_) {
    const wire::Report report = stage->await(wire::Report::kMeasured, timeouts.progress);
    links_.push_back({report.measured().delay_ms(), report.measured().bytes_per_ms()});
  }
}

Pending<Values> DataPlane::send(Pass pass) {
  double expected_ms = pass.work_ms * stage_time_ratio_;
  for (const LinkSpeed& link : links_)
    expected_ms += link.delay_ms + link.transmit_ms((pass.rows.size() + pass.taps.size()) * sizeof(float));
  return in_flight_->add(std::move(pass), expected_ms);
}

void DataPlane::cancel(SequenceId sequence, WindowId first, WindowId last) {
  const wire::Order order = in_flight_->cancel(sequence, first, last);
  if (!order.has_cancel()) return;
  for (Member* stage : stages_) stage->control->send(order);
}

std::optional<Fault> DataPlane::fault() const {
  // Last stage first: when a stage fails, the one before it loses its link and fails too.
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    if (const std::optional<Error> cause = (*stage)->control->fault()) return Fault(**stage, *cause);
  }
  if (std::optional<Fault> broken = in_flight_->fault()) return broken;
  const std::optional<uint64_t> serial = in_flight_->overdue(timeouts_.overdue);
  if (!serial) return std::nullopt;
  const auto holder = std::find_if(stages_.begin(), stages_.end() - 1,
                                   [&](const Member* stage) { return stage->control->forwarded() < *serial; });
  return Fault(**holder, {ErrorKind::network, "it is alive, but a pass has stuck there or on a link beside it"});
}

}  // namespace hunch::ring
