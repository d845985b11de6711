#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/backend.h"
#include "runtime/trial_graphs.h"

namespace hunch {

struct Verdict {
  bool has_passed = false;
  std::string finding;                // follows the device's name: "was slower than the CPU in its trial ..."
  std::chrono::minutes time_left{0};  // until another trial is due, once it is remembered
};

// Compares a device with the CPU, for results and for speed. The two take turns, so the weights are in memory once.
class DeviceTrial {
 public:
  using Clock = std::function<double()>;  // in milliseconds

  // Does the CPU's part, and keeps nothing loaded. Without a clock, only results are judged.
  DeviceTrial(TrialGraphs graphs, Backend& cpu, Clock clock);

  // Whatever the device throws is a finding.
  Verdict judge(const std::function<std::unique_ptr<Backend>()>& open_device) const;

 private:
  using Times = std::array<double, 2>;  // of one row, and of a batch

  struct Expected {
    Rows rows;
    double tolerance;  // of a row's error, relative to the size of an average row
  };

  TrialGraphs graphs_;
  Clock clock_;
  Times cpu_times_{};
  std::vector<Expected> expected_;  // for each checked graph
};

}  // namespace hunch
