#include "bench/simulated_tcp.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"

namespace hunch {
namespace {

constexpr double kPacketBytes = 1448;  // of payload, on Ethernet
constexpr double kLeastTimeout = 200;  // Linux adds this to the round trip
// RFC 9438's beta, C (for seconds) and alpha.
constexpr double kKeptAtLoss = 0.7;
constexpr double kCubicScale = 0.4;
constexpr double kLeastGrowth = 3 * (1 - kKeptAtLoss) / (1 + kKeptAtLoss);

}  // namespace

double next_draw(uint64_t& draws) { return static_cast<double>(mix_bits(++draws) >> 11) * 0x1p-53; }

double SimulatedTcp::send(double now, double bytes) {
  double time = std::max(now, sent_at_);
  double whole_at = time;
  for (auto left = static_cast<int64_t>(bytes / kPacketBytes); left >= 0; --left) {
    while (!in_flight_.empty() &&
           (in_flight_.front().answered_at <= time || static_cast<double>(in_flight_.size() + 1) > window_)) {
      time = std::max(time, in_flight_.front().answered_at);
      hear_of(in_flight_.front());
      in_flight_.pop_front();
    }
    if (in_flight_.empty() && std::isfinite(sent_at_)) restart_after(time - sent_at_);
    // Later packets reveal a loss in one round trip. Without any, the sender probes after two.
    int round_trips = 0;
    while (next_draw(draws_) < loss_) round_trips += left > 0 && round_trips == 0 ? 1 : 2;
    whole_at = std::max(whole_at, time + round_trips * round_trip_);
    in_flight_.push_back({time + round_trip_, round_trips > 0});
    used_window_ = static_cast<double>(in_flight_.size());
    sent_at_ = time;
  }
  return whole_at - now;
}

// The window is halved for each retransmission timeout that has passed.
void SimulatedTcp::restart_after(double idle) {
  lost_at_ += std::max(idle - round_trip_, 0.0);
  const int timeouts = static_cast<int>(std::min(idle / (round_trip_ + kLeastTimeout), 64.0));
  if (timeouts == 0) return;
  slow_start_end_ = std::max(slow_start_end_, 0.75 * window_);
  window_ = std::max(std::ldexp(window_, -timeouts), std::min(window_, kInitialWindow));
}

// A window grows only while it is used, and is cut at most once in a round trip.
void SimulatedTcp::hear_of(const Packet& packet) {
  const double since_loss = packet.answered_at - lost_at_;
  if (since_loss < round_trip_) return;
  if (packet.is_lost) {
    lost_at_ = packet.answered_at;
    window_at_loss_ = window_;
    window_ = slow_start_end_ = std::max(kKeptAtLoss * window_, 2.0);
  } else if (window_ < slow_start_end_) {
    window_ += window_ < 2 * used_window_ ? 1 : 0;
  } else if (used_window_ + 2 > window_) {
    const double seconds = since_loss / 1000 - std::cbrt((1 - kKeptAtLoss) * window_at_loss_ / kCubicScale);
    const double target = window_at_loss_ + kCubicScale * seconds * seconds * seconds;
    window_ += std::clamp(target - window_, kLeastGrowth, window_ / 2) / window_;
  }
}

}  // namespace hunch
