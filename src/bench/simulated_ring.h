#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "graph/stage.h"

namespace hunch {

// The time of a pass through a whole model: the longer of reading the weights and of its rows' arithmetic.
struct PassTime {
  double streaming;
  double row;

  double milliseconds(int rows) const;
};

// Divides the processor time of the calling thread into laps, in milliseconds. Unlike the time of day, that does not
// count what other programs do.
class WorkTimer {
 public:
  explicit WorkTimer(bool counts_own_work) : counts_own_work_(counts_own_work) {}

  double lap();
  // For a lap outside any pass, in which the coordinator has drafted, sampled and kept its books.
  double own_lap() { return lap() * (counts_own_work_ ? 1 : 0); }

 private:
  bool counts_own_work_;
  double last_ = 0;
};

struct RingShape {
  std::vector<double> shares = {1};                  // of the work, by machine, the coordinator first
  std::optional<PassTime> pass;                      // nothing: what `timer` measures
  std::function<double()> delay = [] { return 0; };  // one way, for the next message
  double row_transmission = 0;                       // on each link
  // For how long TCP holds up a message that is sent now.
  std::function<double(int link, double now, int rows)> tcp_wait = [](int, double, int) { return 0; };
  int shared_cores = 0;        // as in RingCosts
  WorkTimer* timer = nullptr;  // outlives the ring
};

// Makes a local stage behave as if it were spread over a ring, on a clock that only simulated work and waiting move.
// The rows are really computed, so the real engine runs on it and its drafts fare as they would.
class SimulatedRing final : public PipelinedStage {
 public:
  // `clock` outlives it. Whatever others add to that is work of the coordinator.
  SimulatedRing(std::unique_ptr<Stage> stage, RingShape shape, double& clock)
      : stage_(std::move(stage)), shape_(std::move(shape)), clock_(clock) {}

  Pending<Values> extend(std::span<const Segment> segments, Values input) override;
  void commit(SequenceId sequence, NodeId node) override { stage_->commit(sequence, node); }
  void drop(SequenceId sequence, NodeId node) override { stage_->drop(sequence, node); }
  void truncate(SequenceId sequence, int length) override { stage_->truncate(sequence, length); }
  void fork(SequenceId from, SequenceId to, int length) override { stage_->fork(from, to, length); }
  void release(SequenceId sequence) override { stage_->release(sequence); }
  CacheUse cache_use(Selection sequences) const override { return stage_->cache_use(sequences); }

  int machines() const override { return static_cast<int>(shape_.shares.size()); }
  bool await(const Pending<Values>& answer, double milliseconds) override;
  void cancel(SequenceId sequence, WindowId first, WindowId last) override;
  bool is_healthy(bool /*is_idle*/) override { return !is_lost_; }
  bool recover() override;

  // Lets the other machines catch up with the coordinator's work, which takes longer if they share its cores. Returns
  // the clock.
  double now();
  // No answer comes from now until it has recovered.
  void lose_a_machine() { is_lost_ = true; }
  size_t most_in_flight() const { return most_in_flight_; }
  size_t skipped() const { return skipped_; }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  struct Pass {
    std::vector<std::pair<SequenceId, WindowId>> wanted;
    double cancelled_at = kNever;  // when the other machines know that nothing of it is wanted
    int rows;                      // none once it has been skipped
    double work;                   // on all machines together
    int machine = 0;               // that has it or gets it next; after the last one, it is on its way back
    double arrival = 0;            // there
    double work_left = 0;          // there
    double held = 0;               // for how long that machine has computed it
    Trip trip;
    Values output;
    std::promise<Values> answer;
  };

  struct Link {
    double free_at = 0;
    double last_arrival = 0;  // which no later message overtakes
  };

  void send_on(Pass& pass);
  // Moves on to the next event, or by `most` milliseconds of the coordinator's work or waiting. Returns how many.
  double advance(double most, bool is_working);

  std::unique_ptr<Stage> stage_;
  RingShape shape_;
  double& clock_;
  double time_ = clock_;  // up to which the other machines have been simulated
  std::deque<Pass> passes_;
  std::vector<Link> links_ = std::vector<Link>(shape_.shares.size());  // after each machine
  bool is_lost_ = false;
  size_t most_in_flight_ = 0;
  size_t skipped_ = 0;
};

}  // namespace hunch
