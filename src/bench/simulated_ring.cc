#include "bench/simulated_ring.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace hunch {

double PassTime::milliseconds(int rows) const {
  const auto fourth_power = [](double x) { return x * x * x * x; };  // rounds the knee as measured curves do
  return std::sqrt(std::sqrt(fourth_power(streaming) + fourth_power(row * rows)));
}

Pending<Values> SimulatedRing::extend(std::span<const Segment> segments, Values input) {
  const int rows = static_cast<int>(input.blocks.empty() ? input.tokens.size() : input.blocks.begin()->second.count());
  Values output = stage_->extend(segments, std::move(input)).get();
  clock_ += shape_.shares[0] * shape_.pass.milliseconds(rows);
  if (machines() == 1) return ready(std::move(output));

  Pass& pass = passes_.emplace_back(Pass{
      .cancelled_at = std::numeric_limits<double>::max(), .rows = rows, .sent = clock_, .output = std::move(output)});
  for (const Segment& segment : segments) pass.wanted.emplace_back(segment.sequence, segment.window);
  for (int link = 0; link < machines(); ++link) pass.delays.push_back(shape_.delay());
  most_in_flight_ = std::max(most_in_flight_, passes_.size());
  return pass.answer.get_future();
}

Trip SimulatedRing::trip_of(const Pass& pass) const {
  const double work = shape_.pass.milliseconds(pass.rows);
  const double transmission = shape_.row_transmission * pass.rows;
  return {work * std::reduce(shape_.shares.begin(), shape_.shares.end()),
          std::max(work * std::ranges::max(shape_.shares), transmission),
          std::reduce(pass.delays.begin(), pass.delays.end()) + machines() * transmission};
}

std::pair<double, bool> SimulatedRing::travel(const Pass& pass, std::vector<Busy>& busy) const {
  double time = pass.sent;
  bool has_rows = true;
  for (int machine = 0; machine < machines(); ++machine) {
    if (machine > 0) {
      const double start = std::max(time, busy[machine].machine);
      const double end = start + shape_.shares[machine] * shape_.pass.milliseconds(pass.rows);
      has_rows = end <= pass.cancelled_at;
      time = busy[machine].machine = std::clamp(pass.cancelled_at, start, end);
    }
    busy[machine].link = std::max(time, busy[machine].link) + (has_rows ? shape_.row_transmission * pass.rows : 0);
    time = busy[machine].link + pass.delays[machine];
  }
  return {time, has_rows};
}

// Only the oldest pass is ever worked out, since until then a cancel may change the journey of any other.
bool SimulatedRing::await(const Pending<Values>& answer, double milliseconds) {
  const double deadline = clock_ + milliseconds;
  while (!PipelinedStage::await(answer, 0)) {
    std::vector<Busy> busy = busy_;
    Pass& pass = passes_.front();
    const auto [arrival, has_rows] = travel(pass, busy);
    if (is_lost_ || arrival > deadline) {
      clock_ = deadline;
      return false;
    }
    busy_ = std::move(busy);
    clock_ = std::max(clock_, arrival);
    skipped_ += has_rows ? 0 : 1;
    pass.output.trip = trip_of(pass);
    pass.answer.set_value(has_rows ? std::move(pass.output) : Values());
    passes_.pop_front();
  }
  return true;
}

void SimulatedRing::cancel(SequenceId sequence, WindowId first, WindowId last) {
  const double arrival = clock_ + shape_.delay();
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
