#pragma once

#include <cstdint>
#include <memory>
#include <optional>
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

// A ring of equal machines. Times are in milliseconds.
struct RingCosts {
  // For the whole model on one machine.
  struct Pass {
    double step;  // with one row
    double row;   // each, in a large pass
  };

  int machines = 2;
  // Without these, each pass costs what it really takes on this machine. Without `target`, so does all else that the
  // coordinator does.
  std::optional<Pass> target;
  std::optional<Pass> draft;
  double delay = 0;             // of each link, one way
  double jitter = 0;            // the most that is added to it
  double row_transmission = 0;  // on each link
  double loss = 0;              // the share of packets that a link loses
  int row_width = 0;            // the numbers in a row, which make its packets; 0: the model's
  std::vector<int> layers;      // as StageOptions::layers; empty: as planned, or with `target` equal shares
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
