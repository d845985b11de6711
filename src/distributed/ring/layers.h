#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "backends/local_stage.h"
#include "distributed/planner/planner.h"
#include "distributed/ring/pieces.h"
#include "graph/backend.h"
#include "graph/language_model.h"

namespace hunch::ring {

// A model on this machine, as the ring sees it. For one thread at a time, but any thread may call `facts` and
// `has_changed`.
class Layers {
 public:
  struct Facts {
    std::string name;
    uint64_t hash;  // of the metadata and the list of tensors
    int width;      // of the rows between stages
    CacheTypes cache_types;
    planner::Demand demand;
    Taps taps;  // the layers whose outputs the coordinator's drafter reads

    int layers() const { return static_cast<int>(demand.layers.size()); }
  };
  // Hears how many bytes have loaded. It may throw, to abandon the load.
  using Progress = std::function<void(uint64_t done, uint64_t total)>;

  virtual ~Layers() = default;

  virtual const Facts& facts() const = 0;
  // Whether the file was written or replaced since `facts` were read.
  virtual bool has_changed() const = 0;
  // This machine's speed, and its memory for the model, including what the loaded layers already take.
  virtual planner::Machine machine() = 0;
  // A hash of a layer's tensors, as the file stores them.
  virtual uint64_t hash(int layer) = 0;
  // The model, for stages that have none. Null on such a stage itself.
  virtual PieceSource* pieces() { return nullptr; }
  // Stores the hashes that were computed so far, for the next start.
  virtual void save_hashes() {}
  // The floats of a node's taps, after the layers before `end`. Throws for taps that the model does not have.
  virtual int tap_width(const Taps& taps, int end) const = 0;
  // Layers `first` to `end` - 1, with an empty KV cache. Their weights stay loaded until a later call no longer needs
  // them. Destroy the stage from the previous call first, or its weights cannot be freed.
  virtual std::unique_ptr<LocalStage> load(int first, int end, const Taps& taps, const Progress& progress) = 0;
};

// The memory that layers take with one short sequence, as in `time_pass`.
inline uint64_t least_bytes(const planner::Demand::Layer& share) { return share.weights + share.page + share.fixed; }

// The milliseconds of the quickest of a few passes of this many rows. Leaves the KV cache empty.
double time_pass(Stage& stage, int width, int rows, int tap_width = 0);

}  // namespace hunch::ring
