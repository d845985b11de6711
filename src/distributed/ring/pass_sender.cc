#include "distributed/ring/pass_sender.h"

#include <mutex>

#include "base/error.h"
#include "distributed/ring/link_waiter.h"

namespace hunch::ring {

struct PassSender::Echoes : LinkWaiter {
  bool is_awaited = false;
};

PassSender::PassSender(std::unique_ptr<Link> link, std::function<void(const Error&)> on_close)
    : echoes_(std::make_shared<Echoes>()), link_(std::move(link)) {
  link_->start({.on_message =
                    [echoes = echoes_](const std::string& message) {
                      const std::lock_guard lock(echoes->mutex);
                      if (!message.empty() || !std::exchange(echoes->is_awaited, false))
                        fail(ErrorKind::invalid_argument, "a malformed message: an echo that nobody asked for");
                      echoes->changed.notify_all();
                    },
                .on_close =
                    [echoes = echoes_, on_close = std::move(on_close)](const Error& cause) {
                      if (on_close) on_close(cause);
                      echoes->end(cause);
                    }});
}

double PassSender::round_trip(size_t bytes, double timeout_ms) {
  std::string probe = write_probe(bytes);
  std::unique_lock lock(echoes_->mutex);
  echoes_->is_awaited = true;
  const Stopwatch trip;
  link_->send(std::move(probe));
  echoes_->changed.wait_for(lock, std::chrono::duration<double, std::milli>(timeout_ms),
                            [&] { return !echoes_->is_awaited || echoes_->fault; });
  if (const std::optional<Error>& fault = echoes_->fault) throw Error(*fault);
  if (echoes_->is_awaited) fail(ErrorKind::network, "no answer in {:.0f} s", timeout_ms / 1000);
  return trip.milliseconds();
}

// The first trip includes the handshakes, and so is never the least.
double PassSender::measure_delay(double timeout_ms) {
  return std::min({round_trip(0, timeout_ms), round_trip(0, timeout_ms), round_trip(0, timeout_ms)}) / 2;
}

LinkSpeed PassSender::measure(int width, double timeout_ms) {
  constexpr size_t kChunkRows = 128;  // about a chunk of a prompt
  constexpr double kLeastMs = 0.02;   // below this, the difference of two trips is noise
  const size_t bytes = std::min<size_t>(sizeof(float) * kChunkRows * width, 1 << 20);
  const double delay = measure_delay(timeout_ms);
  const double loaded = std::min(round_trip(bytes, 3 * timeout_ms), round_trip(bytes, 3 * timeout_ms));
  return speed_ = {delay, static_cast<double>(bytes) / std::max(loaded - 2 * delay, kLeastMs)};
}

void PassSender::send(Pass& pass) {
  const double transmit = speed_.transmit_ms(pass.rows.size() * sizeof(float));
  const double now = clock_.milliseconds();
  const double wait = std::max(busy_until_ - now, 0.0);
  busy_until_ = now + wait + transmit;
  pass.held_ms += wait;
  pass.slowest_ms = std::max(pass.slowest_ms, transmit);
  link_->send(write_pass(pass));
}

void PassSender::close(const Error& cause) {
  link_->close(cause);
  echoes_->end(cause);
}

}  // namespace hunch::ring
