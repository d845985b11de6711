#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/admission.h"
#include "engine/pass.h"

namespace hunch {

// What a finished pass is compared with, to tell whether drafting has saved time.
struct Baseline {
  double plain_pass;                // milliseconds that the pass would have taken without drafts
  std::vector<SequenceId> sharers;  // the jobs that share its time and its gain
};

// Decides what each forward pass carries, and holds the passes until they are finished. On one machine that is trivial
// (LocalPolicy). A ring of machines keeps several passes in flight (RingPolicy), and only it overrides the defaults.
class PassPolicy {
 public:
  virtual ~PassPolicy() = default;

  // The batch has no drafts yet. It is empty if nothing should run now.
  virtual Batch next_batch(Jobs& jobs) = 0;
  virtual void push(ForwardPass pass) = 0;
  // The oldest pass, if its layers have finished. May wait a few milliseconds for that.
  virtual std::optional<ForwardPass> take_finished() = 0;

  // The most rows that a pass may have.
  virtual int max_rows() const { return kMaxExtendRows; }
  // Returns whether the model can run. After the loss of a machine, it pauses the jobs and tries to recover.
  virtual bool prepare(Jobs& /*jobs*/, Admission& /*admission*/) { return true; }
  // Why the model cannot run, or nothing.
  virtual std::string outage() const { return {}; }
  // False if a finished pass should be verified first.
  virtual bool wants_batch() { return true; }
  // Cancels what is in flight for jobs that have ended, paused, or taken another path.
  virtual void cancel_stale(const Jobs& /*jobs*/) {}
  // Learns from a result that has entries.
  virtual void observe(const PassResult& /*result*/) {}
  // Adds what the links and other passes would have cost a plain pass. The latest pass took `milliseconds`.
  virtual void add_waiting(Baseline& /*baseline*/, const Jobs& /*jobs*/, double /*milliseconds*/) const {}
};

// Every pass carries all decoding jobs and a chunk of prefill, and is finished as soon as it has been run.
class LocalPolicy final : public PassPolicy {
 public:
  explicit LocalPolicy(int prefill_rows) : prefill_rows_(prefill_rows) {}

  Batch next_batch(Jobs& jobs) override {
    Batch batch = decoding_batch(jobs);
    add_prefill(batch, jobs, prefill_rows_, max_rows());
    return batch;
  }
  void push(ForwardPass pass) override { pass_ = std::move(pass); }
  std::optional<ForwardPass> take_finished() override { return std::exchange(pass_, std::nullopt); }

 private:
  int prefill_rows_;
  std::optional<ForwardPass> pass_;
};

}  // namespace hunch
