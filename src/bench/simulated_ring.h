#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "graph/stage.h"

namespace hunch {

// The time of a pass through a whole model: the longer of reading the weights and of its rows' arithmetic.
struct PassTime {
  double streaming;
  double row;

  double milliseconds(int rows) const;
};

struct RingShape {
  std::vector<double> shares = {1};  // of the work, by machine, the coordinator first
  PassTime pass;
  std::function<double()> delay = [] { return 0; };  // one way, for the next message
  double row_transmission = 0;                       // on each link
};

// Makes a local stage behave as if it were spread over a ring, on a clock that only simulated work and waiting move.
// The rows are really computed, so the real engine runs on it and its drafts fare as they would.
class SimulatedRing final : public PipelinedStage {
 public:
  // `clock` outlives it.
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

  // No answer comes from now until it has recovered.
  void lose_a_machine() { is_lost_ = true; }
  size_t most_in_flight() const { return most_in_flight_; }
  size_t skipped() const { return skipped_; }

 private:
  struct Pass {
    std::vector<std::pair<SequenceId, WindowId>> wanted;
    double cancelled_at;  // when the other machines know that nothing of it is wanted
    int rows;
    double sent;
    std::vector<double> delays;  // by link
    Values output;
    std::promise<Values> answer;
  };

  // When each machine and the link after it are next free.
  struct Busy {
    double machine = 0;
    double link = 0;
  };

  Trip trip_of(const Pass& pass) const;
  // Returns when the answer arrives, and whether it has rows.
  std::pair<double, bool> travel(const Pass& pass, std::vector<Busy>& busy) const;

  std::unique_ptr<Stage> stage_;
  RingShape shape_;
  double& clock_;
  std::deque<Pass> passes_;
  std::vector<Busy> busy_ = std::vector<Busy>(shape_.shares.size());  // with the passes that have been answered
  bool is_lost_ = false;
  size_t most_in_flight_ = 0;
  size_t skipped_ = 0;
};

}  // namespace hunch
