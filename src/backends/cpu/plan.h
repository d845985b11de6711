#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/step.h"
#include "backends/cpu/weight_store.h"

namespace hunch::cpu {

// A graph as fused steps, and the arena buffers that its values take turns in.
struct Plan {
  static constexpr int kNoBuffer = -1;  // an input, an output, or a value that fusion removed

  std::vector<std::unique_ptr<Step>> steps;
  std::vector<int> buffer_of;      // by value; steps may add values after the graph's
  std::vector<int> buffer_widths;  // in floats for each row
  std::vector<ValueShape> shapes;  // by value
};

// Requests the graph's matrices from `weights`.
Plan make_plan(const Graph& graph, WeightStore& weights);

}  // namespace hunch::cpu
