#pragma once

#include <optional>
#include <string>

#include "engine/scheduler.h"
#include "runtime/drafter_search.h"
#include "runtime/placement.h"
#include "runtime/tuning_files.h"

namespace hunch {

// Keeps a running engine on the best drafter that its search has ready, and tells the search how that one does. For the
// engine's thread. It does nothing if the options have no search.
class DrafterChanger {
 public:
  // The three are loaded with these options, and outlive it.
  DrafterChanger(Model target, EngineOptions options, ModelPlacement& placement, TuningFiles& learned,
                 Scheduler& scheduler);

  // Call it between steps, so that no request's time budget is charged for the loading, and before a request is
  // submitted.
  void update();
  // Call it after a step.
  void report_acceptance();
  // Fills in Timings::missing_drafter.
  void observe(Reply& reply);
  void save();
  // As Engine::share_memory. A drafter that is larger than planned takes its memory from the caches.
  void share_memory(uint64_t cache_bytes, bool is_held);

 private:
  using Offer = DrafterSearch::Parts::Offer;

  MemoryNeeds needs_with(const NeuralDrafter& drafter) const;
  void expect_room(const MemoryNeeds& needs, const NeuralDrafter& drafter) const;
  bool can_drop_caches() const;
  void take(const Offer& offer);

  Model target_;
  EngineOptions options_;  // with the drafter that is in use
  ModelPlacement& placement_;
  TuningFiles& learned_;
  Scheduler& scheduler_;
  DrafterSearch::Parts* search_ = nullptr;

  std::optional<std::string> in_use_;
  Doubt reported_;
  Taps taps_;                    // that the target's layers give
  int64_t tokens_waited_ = 0;    // generated since a drafter began to wait for the caches to be dropped
  bool is_waiting_ = false;      // for that
  MemoryNeeds planned_;          // at the start, with the reserve
  uint64_t loaded_weights_ = 0;  // the target's, and those of the drafter in use
  uint64_t excess_bytes_ = 0;    // over the plan
  uint64_t planned_cache_bytes_;
  uint64_t shared_cache_bytes_ = UINT64_MAX;
  bool is_held_ = false;
};

}  // namespace hunch
