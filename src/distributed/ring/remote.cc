#include "distributed/ring/remote.h"

#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/stopwatch.h"

namespace hunch::ring {

struct Remote::Heard {
  explicit Heard(double silence) : silence_ms(silence) {}

  void take(wire::Report next) {
    const std::lock_guard lock(mutex);
    since_sign = {};
    if (next.has_pulse()) {
      forwarded = next.pulse().forwarded();
      return;
    }
    if (report && !report->has_progress())
      fail(ErrorKind::invalid_argument, "a malformed message: a report that nobody asked for");
    report = std::move(next);
    changed.notify_all();
  }

  std::optional<Error> fault() const {
    if (cause_of_close || since_sign.milliseconds() < silence_ms) return cause_of_close;
    return Error(ErrorKind::network, fmt::format("it has been silent for {:g} s", silence_ms / 1000));
  }

  const double silence_ms;
  std::mutex mutex;
  std::condition_variable changed;
  Stopwatch since_sign;
  uint64_t forwarded = 0;
  std::optional<wire::Report> report;  // a later one replaces progress
  std::optional<Error> cause_of_close;
};

Remote::Remote(Network& network, const Join& join, const Patience& patience)
    : heard_(std::make_shared<Heard>(patience.silence)),
      link_(network.dial(join.endpoint, Call::control, join.secret)) {
  link_->start({.on_message = [heard = heard_](const std::string& message) { heard->take(read_report(message)); },
                .on_close =
                    [heard = heard_](const Error& cause) {
                      const std::lock_guard lock(heard->mutex);
                      heard->cause_of_close = cause;
                      heard->changed.notify_all();
                    }});
}

void Remote::send(const wire::Order& order) {
  is_used_ |= !order.has_hello();
  link_->send(order.SerializeAsString());
}

wire::Report Remote::await(wire::Report::KindCase kind, double timeout_ms, const Layers::Progress& progress) {
  for (Stopwatch waiting;;) {
    std::unique_lock lock(heard_->mutex);
    if (const std::optional<Error> cause = heard_->fault()) throw Error(*cause);
    if (std::optional<wire::Report> report = std::exchange(heard_->report, std::nullopt)) {
      if (report->kind_case() == kind) return std::move(*report);
      if (!report->has_progress() || !progress)
        fail(ErrorKind::invalid_argument, "a malformed message: a report out of turn");
      lock.unlock();
      progress(report->progress().done(), report->progress().total());
      waiting = {};
      continue;
    }
    const double left = timeout_ms - waiting.milliseconds();
    if (left <= 0) fail(ErrorKind::network, "it has not answered for {:g} s", timeout_ms / 1000);
    const double until_silent = heard_->silence_ms - heard_->since_sign.milliseconds();
    heard_->changed.wait_for(lock, std::chrono::duration<double, std::milli>(std::min(left, until_silent)));
  }
}

bool Remote::has_report() const {
  const std::lock_guard lock(heard_->mutex);
  return heard_->report.has_value();
}

std::optional<Error> Remote::fault() const {
  const std::lock_guard lock(heard_->mutex);
  return heard_->fault();
}

uint64_t Remote::forwarded() const {
  const std::lock_guard lock(heard_->mutex);
  return heard_->forwarded;
}

}  // namespace hunch::ring
