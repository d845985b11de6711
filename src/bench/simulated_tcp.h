#pragma once

#include <cstdint>
#include <deque>
#include <limits>

namespace hunch {

// From 0 to 1, and the same in every run.
double next_draw(uint64_t& draws);

// The sender of one TCP connection over a link that loses packets at random. It has Linux's defaults: CUBIC (RFC 9438),
// and a congestion window that shrinks while nothing is sent. Times are in milliseconds.
class SimulatedTcp {
 public:
  SimulatedTcp(double round_trip, double loss, uint64_t seed) : round_trip_(round_trip), loss_(loss), draws_(seed) {}

  // Returns for how long the message is held up, by the congestion window and by packets that are sent again. `now`
  // never decreases.
  double send(double now, double bytes);

 private:
  static constexpr double kInitialWindow = 10;
  static constexpr double kLongAgo = -std::numeric_limits<double>::infinity();

  struct Packet {
    double answered_at;
    bool is_lost;
  };

  void restart_after(double idle);
  void hear_of(const Packet& packet);

  double round_trip_;
  double loss_;
  uint64_t draws_;
  std::deque<Packet> in_flight_;
  double sent_at_ = kLongAgo;       // the latest packet
  double window_ = kInitialWindow;  // in packets
  double used_window_ = 0;          // when the latest packet was sent
  double slow_start_end_ = std::numeric_limits<double>::infinity();
  double lost_at_ = kLongAgo;  // when the window was last cut, moved on by the idle time since
  double window_at_loss_ = 0;
};

}  // namespace hunch
