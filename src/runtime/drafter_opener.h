#pragma once

#include <functional>

#include "graph/language_model.h"
#include "runtime/drafter_candidates.h"
#include "runtime/opened_file.h"

namespace hunch {

inline constexpr const char* kNoMemoryForDrafter = "there is no memory left for it";

// A drafter that has been found to fit its target.
struct ReadyDrafter {
  OpenedFile file;   // none for the model's own head
  std::string kind;  // as in EngineOptions::drafters
  Taps taps;
};

// Gets a model's candidates ready to load. Immutable.
class DrafterOpener {
 public:
  // Make it before the target's weights are loaded. `on_notice` hears if a file turns out damaged as it is loaded.
  DrafterOpener(Model target, EngineOptions options, const hub::Origin& origin, HubOptions hub,
                std::function<void(std::string_view line)> on_notice);

  // The memory that is left beside the target, as of now.
  uint64_t find_room() const;
  // Whether the options let a drafter of this kind draft.
  bool is_wanted(const DrafterCandidate& candidate) const;

  // Throws if it is not for the target, not wanted, or larger than `room`.
  ReadyDrafter check(OpenedFile file, uint64_t room) const;
  // Downloads and converts what it must. Before a download, it makes that check on the headers, sees that the disk has
  // room, and calls `on_download` with the size.
  ReadyDrafter open(const DrafterCandidate& candidate, uint64_t room, bool offline, const Reporter& reporter,
                    const std::function<void(uint64_t bytes)>& on_download = {}) const;

 private:
  Model target_;
  EngineOptions options_;  // without a drafter's weights
  HubOptions hub_;
  std::filesystem::path own_hub_cache_;  // that holds the target's repository
  std::function<void(std::string_view line)> on_notice_;
};

}  // namespace hunch
