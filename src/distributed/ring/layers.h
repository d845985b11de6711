#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "backends/local_stage.h"
#include "distributed/planner/planner.h"
#include "graph/backend.h"
#include "graph/language_model.h"

namespace hunch::ring {

// A model on this machine, as the ring sees it. For one thread at a time, but `facts` and `has_changed` are for any.
class Layers {
 public:
  struct Facts {
    std::string name;
    uint64_t hash;  // of the metadata and the list of tensors
    int width;      // of the rows between stages
    CacheTypes cache_types;
    planner::Demand demand;
    Taps taps;  // that a coordinator asks for

    int layers() const { return static_cast<int>(demand.layers.size()); }
  };
  // In bytes. It may throw, to give up.
  using Progress = std::function<void(uint64_t done, uint64_t total)>;

  virtual ~Layers() = default;

  virtual const Facts& facts() const = 0;
  // Whether the file was written or replaced since `facts` were read.
  virtual bool has_changed() const = 0;
  // What this machine can give to the model, counting the layers that it holds.
  virtual planner::Machine machine() = 0;
  // Of a layer's tensors, as the file stores them.
  virtual uint64_t hash(int layer) = 0;
  // Layers `first` to `end` - 1, with an empty cache. Their weights stay for the next call, which frees those that it
  // does not need; so end the earlier stage first.
  virtual std::unique_ptr<LocalStage> load(int first, int end, const Taps& taps, const Progress& progress) = 0;
};

// The least time that a few passes of this many rows take. Leaves the cache empty.
double time_pass(Stage& stage, int width, int rows, int earlier_taps = 0);

}  // namespace hunch::ring
