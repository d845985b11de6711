#include "bench/simulated_ring.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <utility>

namespace hunch {

double PassTime::milliseconds(int rows) const {
  const auto fourth_power = [](double x) { return x * x * x * x; };  // rounds the knee as measured curves do
  return std::sqrt(std::sqrt(fourth_power(streaming) + fourth_power(row * rows)));
}

double WorkTimer::lap() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  const double now = 1e3 * static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_nsec);
  return now - std::exchange(last_, now);
}

Pending<Values> SimulatedRing::extend(std::span<const Segment> segments, Values input) {
  const int rows = static_cast<int>(input.blocks.empty() ? input.tokens.size() : input.blocks.begin()->second.count());
  const double start = now();
  Values output = stage_->extend(segments, std::move(input)).get();
  const double measured = shape_.timer != nullptr ? shape_.timer->lap() : 0;
  const double work = shape_.pass ? shape_.pass->milliseconds(rows) : measured;
  clock_ += shape_.shares[0] * work;
  if (machines() == 1) return ready(std::move(output));

  const double held = now() - start;
  Pass& pass = passes_.emplace_back(Pass{.rows = rows, .work = work, .held = held, .output = std::move(output)});
  for (const Segment& segment : segments) pass.wanted.emplace_back(segment.sequence, segment.window);
  send_on(pass);
  most_in_flight_ = std::max(most_in_flight_, passes_.size());
  return pass.answer.get_future();
}

void SimulatedRing::send_on(Pass& pass) {
  Link& link = links_[pass.machine];
  const double transmission = shape_.row_transmission * pass.rows;
  const double queueing = std::max(link.free_at - time_, 0.0);
  link.free_at = time_ + queueing + transmission;
  const double delay = shape_.delay() + shape_.tcp_wait(pass.machine, link.free_at, pass.rows);
  pass.arrival = link.last_arrival = std::max(link.free_at + delay, link.last_arrival);
  pass.trip = {pass.trip.work + pass.held, std::max({pass.trip.slowest, pass.held, transmission}),
               pass.trip.delay + pass.arrival - time_ - queueing};
  pass.held = 0;
  if (++pass.machine < machines()) pass.work_left = pass.rows > 0 ? shape_.shares[pass.machine] * pass.work : 0;
}

double SimulatedRing::advance(double most, bool is_working) {
  constexpr double kRounding = 1e-6;
  // Passes keep their order, so each machine's oldest is the one that it computes or awaits.
  std::vector<Pass*> running;
  double until_event = kNever;
  int previous = 0;
  for (Pass& pass : passes_) {
    if (std::exchange(previous, pass.machine) == pass.machine) continue;
    if (pass.arrival > time_ + kRounding) {
      until_event = std::min(until_event, pass.arrival - time_);
    } else if (pass.machine < machines()) {
      running.push_back(&pass);
    }
  }
  const double busy = static_cast<double>(running.size()) + (is_working ? 1 : 0);
  const double slowdown = shape_.shared_cores > 0 ? std::max(busy / shape_.shared_cores, 1.0) : 1;
  for (const Pass* pass : running)
    until_event = std::min({until_event, slowdown * pass->work_left, std::max(pass->cancelled_at - time_, 0.0)});

  const double own_slowdown = is_working ? slowdown : 1;
  const double done = std::min(most, until_event / own_slowdown);
  const double elapsed = done * own_slowdown;
  time_ += elapsed;
  for (Pass* pass : running) {
    pass->held += elapsed;
    pass->work_left -= elapsed / slowdown;
    if (pass->work_left > kRounding) {
      if (pass->cancelled_at > time_ + kRounding) continue;
      pass->rows = 0;
    }
    send_on(*pass);
  }
  while (!is_lost_ && !passes_.empty() && passes_[0].machine == machines() && passes_[0].arrival <= time_ + kRounding) {
    Pass& pass = passes_.front();
    skipped_ += pass.rows > 0 ? 0 : 1;
    pass.output.trip = pass.trip;
    pass.answer.set_value(pass.rows > 0 ? std::move(pass.output) : Values());
    passes_.pop_front();
  }
  return done;
}

double SimulatedRing::now() {
  if (shape_.timer != nullptr) clock_ += shape_.timer->own_lap();
  for (double work = clock_ - time_; work > 0;) work -= advance(work, /*is_working=*/true);
  return clock_ = time_;
}

bool SimulatedRing::await(const Pending<Values>& answer, double milliseconds) {
  now();
  while (milliseconds > 0 && !PipelinedStage::await(answer, 0))
    milliseconds -= advance(milliseconds, /*is_working=*/false);
  clock_ = time_;
  return PipelinedStage::await(answer, 0);
}

void SimulatedRing::cancel(SequenceId sequence, WindowId first, WindowId last) {
  const double arrival = now() + shape_.delay();
  for (Pass& pass : passes_) {
    const size_t named = std::erase_if(pass.wanted, [&](const auto& window) {
      return window.first == sequence && window.second >= first && window.second <= last;
    });
    if (named > 0 && pass.wanted.empty()) pass.cancelled_at = arrival;
  }
}

bool SimulatedRing::recover() {
  passes_.clear();
  is_lost_ = false;
  return true;
}

}  // namespace hunch
