#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "hunch/engine.h"

namespace hunch {

struct StepBenchOptions {
  int context = 512;  // prefilled before the steps, and timed as the prefill
  std::vector<int> rows = {1, 2, 4, 8, 12, 16, 32};
  int repeats = 9;
};

struct StepTime {
  int rows;
  double milliseconds;          // the median
  double gigabytes_per_second;  // of weights and cache read
};

struct StepBenchResult {
  Isa isa;
  int threads;
  std::string device = "cpu";
  std::vector<StepTime> steps;
  double memory_gigabytes_per_second;  // the same threads reading a large buffer, and doing nothing else
  double prefill_tokens_per_second;
  double prefill_giga_multiply_adds = 0;  // a second, by the layers' weights
  double peak_giga_multiply_adds = 0;     // the same threads doing integer products within L1, and nothing else
  uint64_t logits_hash;  // of the first row after the context; depends on the file and the context alone
};

// Times whole steps: distinct tokens, as a chain of drafts, with full logits for every row.
StepBenchResult bench_steps(const Model& model, const EngineOptions& engine, const StepBenchOptions& options = {});

// A ring of equal machines. Times are in milliseconds, and those of passes are for the whole model on one machine.
struct RingCosts {
  struct Pass {
    double step;          // with one row
    double row;           // each, in a large pass
    double position = 0;  // more for each row, and each position that it attends to
  };

  int machines = 2;
  Pass target;
  Pass draft;
  double delay = 0;             // of each link, one way
  double jitter = 0;            // the most that is added to it
  double row_transmission = 0;  // on each link
  double loss = 0;              // the share of packets that a link loses
  double head_share = 0;        // of the target's costs: the output head, which the coordinator runs on an answer
  double round = 0;             // the coordinator's own time for a pass, to build trees and to sample
  double message = 0;           // each machine's, to take a pass in and send it on
  std::vector<int> layers;      // by machine, the coordinator first; empty: equal shares
  int shared_cores = 0;         // how many of the machines can compute at once, if they are all on one; 0: all
};

// Runs the engine's own loop, drafters and models against a clock that moves only by these costs. So it predicts rings
// that are larger or slower than what is at hand, for a model that is as easy to guess as this one.
class RingSimulator {
 public:
  RingSimulator(const Model& model, const EngineOptions& options, const RingCosts& costs);
  ~RingSimulator();

  // The reply's times are simulated. The request's `on_token` is not called.
  Reply generate(Request request);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Whether half of a reply's last 600 tokens lie in repeats of 16 tokens. Such a reply flatters any drafter.
bool is_loop(std::span<const Token> reply);

}  // namespace hunch
