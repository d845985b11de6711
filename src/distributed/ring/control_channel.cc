#include "distributed/ring/control_channel.h"

#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/stopwatch.h"

namespace hunch::ring {

// What has arrived on the stream. The network's thread writes it.
struct ControlChannel::Inbox {
  explicit Inbox(double silence) : silence_ms(silence) {}

  void take(wire::Report next) {
    const std::lock_guard lock(mutex);
    since_report = {};
    if (next.has_heartbeat()) {
      forwarded = next.heartbeat().forwarded();
      return;
    }
    if (report && !report->has_progress())
      fail(ErrorKind::invalid_argument, "a malformed message: a report that nobody asked for");
    report = std::move(next);
    changed.notify_all();
  }

  std::optional<Error> fault() const {
    if (cause_of_close || since_report.milliseconds() < silence_ms) return cause_of_close;
    return Error(ErrorKind::network, fmt::format("it has been silent for {:g} s", silence_ms / 1000));
  }

  const double silence_ms;
  std::mutex mutex;
  std::condition_variable changed;
  Stopwatch since_report;
  uint64_t forwarded = 0;
  std::optional<wire::Report> report;  // not yet taken; only a report of progress may be overwritten
  std::optional<Error> cause_of_close;
};

ControlChannel::ControlChannel(Network& network, const Join& join, const Timeouts& timeouts)
    : inbox_(std::make_shared<Inbox>(timeouts.silence)),
      link_(network.dial(join.endpoint, Call::control, join.secret)) {
  link_->start({.on_message = [inbox = inbox_](const std::string& message) { inbox->take(read_report(message)); },
                .on_close =
                    [inbox = inbox_](const Error& cause) {
                      const std::lock_guard lock(inbox->mutex);
                      inbox->cause_of_close = cause;
                      inbox->changed.notify_all();
                    }});
}

void ControlChannel::send(const wire::Order& order) {
  is_used_ |= !order.has_hello() && !order.has_open();
  link_->send(order.SerializeAsString());
}

wire::Report ControlChannel::await(wire::Report::KindCase kind, double timeout_ms, const OnProgress& progress) {
  for (Stopwatch waiting;;) {
    std::unique_lock lock(inbox_->mutex);
    if (const std::optional<Error> cause = inbox_->fault()) throw Error(*cause);
    if (std::optional<wire::Report> report = std::exchange(inbox_->report, std::nullopt)) {
      if (report->kind_case() == kind) return std::move(*report);
      if (!report->has_progress() || !progress)
        fail(ErrorKind::invalid_argument, "a malformed message: a report out of turn");
      lock.unlock();
      progress(report->progress());
      waiting = {};
      continue;
    }
    const double left = timeout_ms - waiting.milliseconds();
    if (left <= 0) fail(ErrorKind::network, "it has not answered for {:g} s", timeout_ms / 1000);
    const double until_silent = inbox_->silence_ms - inbox_->since_report.milliseconds();
    inbox_->changed.wait_for(lock, std::chrono::duration<double, std::milli>(std::min(left, until_silent)));
  }
}

bool ControlChannel::has_report() const {
  const std::lock_guard lock(inbox_->mutex);
  return inbox_->report && !inbox_->report->has_progress();
}

std::optional<Error> ControlChannel::fault() const {
  const std::lock_guard lock(inbox_->mutex);
  return inbox_->fault();
}

uint64_t ControlChannel::forwarded() const {
  const std::lock_guard lock(inbox_->mutex);
  return inbox_->forwarded;
}

}  // namespace hunch::ring
