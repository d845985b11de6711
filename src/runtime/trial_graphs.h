#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/architecture.h"

namespace hunch {

// The rows of a trial's passes. GPUs have one set of kernels for up to 8 rows, and others for more and for many more.
constexpr int kTrialBatch = 16;
constexpr int kLargeTrialBatch = 64;

// The part of a model on which a device is tried. Its mixtures have only as many experts as a row uses. So they read as
// many weights for a row as the model's, but load far fewer, and no rounding can change which experts are chosen.
struct TrialGraphs {
  Graph timed;                 // a run of layers
  std::vector<Graph> checked;  // the last of those, each alone, so that their errors do not compound
};

// From the layers `first` to `end` - 1. Nothing if not even one fits in `room` bytes.
std::optional<TrialGraphs> trial_graphs(const Architecture& architecture, int first, int end, uint64_t room);

}  // namespace hunch
