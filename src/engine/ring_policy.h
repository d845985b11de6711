#pragma once

#include <deque>

#include "distributed/pipelining/ring_timing.h"
#include "engine/limits.h"
#include "engine/pass_policy.h"

namespace hunch {

// Keeps the machines of a ring busy with several passes in flight. Certain tokens go first. Once all of those are in
// flight and the ring has room, it sends passes of drafts alone, which continue the drafts that are not yet verified.
// docs/pipelining.md gives the rules. Times are in milliseconds, by the speculator's clock.
class RingPolicy final : public PassPolicy {
 public:
  // All arguments outlive the policy.
  RingPolicy(PipelinedStage& ring, const Speculator& speculator, const Limits& limits)
      : ring_(ring), speculator_(speculator), limits_(limits), timing_(ring.machines()) {}

  Batch next_batch(Jobs& jobs) override;
  void push(ForwardPass pass) override;
  std::optional<ForwardPass> take_finished() override;
  int max_rows() const override;
  bool prepare(Jobs& jobs, Admission& admission) override;
  std::string outage() const override { return outage_; }
  bool wants_batch() override;
  void cancel_stale(const Jobs& jobs) override;
  void observe(const PassResult& result) override;
  void add_waiting(Baseline& baseline, const Jobs& jobs, double milliseconds) const override;

 private:
  struct InFlight {
    ForwardPass pass;
    double earlier_draft_time;  // `draft_time_` before it was sent
    double earliest_answer;
    double interval;     // for how long it keeps the slowest machine busy
    double room_at;      // when a pass after it would no longer queue
    int rows_in_flight;  // when it was sent, with its own

    bool is_live() const { return pass.is_live(); }
  };

  int in_flight() const { return static_cast<int>(passes_.size()); }
  int max_in_flight() const;
  int max_jobs_in_a_pass() const;
  int decoding_passes_wanted(const Jobs& jobs) const;
  void limit_jobs(Batch& batch, const Jobs& jobs) const;
  int prefill_rows(int tokens_left) const;
  Batch draft_only_batch(Jobs& jobs);
  std::optional<IdleTime> idle_time(const Jobs& jobs) const;
  PassOverlap overlap(const Jobs& jobs, int roots) const;
  double min_probability(const Batch& batch);

  // Live passes with the last token of a reply, and with a chunk of a prompt.
  int decoding_passes() const { return passes_with_certain_tokens(/*is_decoding=*/true); }
  int prefill_passes() const { return passes_with_certain_tokens(/*is_decoding=*/false); }
  int passes_with_certain_tokens(bool is_decoding) const;
  // Estimates of when the next live pass is answered, and of when one more pass would not queue.
  double next_answer_at() const;
  double room_at() const;
  bool await_answer(double milliseconds);
  void forget_passes();

  PipelinedStage& ring_;
  const Speculator& speculator_;
  const Limits& limits_;
  RingTiming timing_;
  std::deque<InFlight> passes_;    // oldest first; a stale one stays until it is answered
  bool has_just_sent_ = false;     // in this step
  bool is_out_of_drafts_ = false;  // the last try found none worth sending, and nothing has changed since
  double last_answer_at_ = 0;      // of a live pass, which may have arrived a while before it was taken
  double draft_time_ = 0;          // for how long drafts have kept the slowest machine busy, over all passes
  double recent_draft_time_ = 0;   // the part of that since the pass that was taken last was planned
  int recent_rows_in_flight_ = 0;  // of that pass
  int losses_ = 0;                 // of a machine, since the last token
  bool has_decoded_ = false;       // on this ring
  bool is_recovering_ = false;
  std::string outage_;
};

}  // namespace hunch
