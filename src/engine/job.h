#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "engine/cache_scope.h"
#include "engine/epoch.h"
#include "engine/generation.h"
#include "graph/stage.h"

namespace hunch {

// An unfinished request. Its id is that of its sequence.
struct Job {
  enum class State { waiting, running, paused };

  Job(Request request, const TokenTable& table, int context) : generation(std::move(request), table, context) {}

  Generation generation;
  CacheScope scope{generation.request().tenant};
  State state = State::waiting;
  int cached = 0;              // leading tokens of the context that every stage has committed
  int ahead = 0;               // tokens after those that are on their way as certain nodes
  std::optional<Epoch> epoch;  // once the last token is on its way
  std::set<int> checkpoints;   // lengths ahead at which its sequence is to be kept as a prefix
  int64_t epochs = 0;
  double answered_at = 0;         // by the speculator's clock
  size_t drafter_bytes = 0;       // that the drafters held when it was paused, and will take again
  bool may_add_tables = true;     // whether there was room for draft tables of its tenant's own when it started
  double plain_milliseconds = 0;  // that its decoding passes would have taken without drafts

  const Request& request() const { return generation.request(); }
  bool is_running() const { return state == State::running; }
  int uncached() const { return static_cast<int>(generation.context().size()) - cached; }
  int unsent() const { return !is_running() || epoch ? 0 : uncached() - ahead; }
  // A checkpoint is taken once every stage has answered for it, and nothing may pass it before.
  int sendable() const {
    return checkpoints.empty() ? unsent() : std::min(unsent(), *checkpoints.begin() - cached - ahead);
  }
  // Whether a window that was sent with this many certain nodes is still of use.
  bool awaits(WindowId window, int certain) const { return certain > 0 ? ahead > 0 : epoch && epoch->has(window); }
  // Otherwise it is reading its prompt, or after a pause all of its text.
  bool is_decoding() const { return generation.has_begun() && uncached() == 1; }
};

using Jobs = std::map<SequenceId, Job>;  // in order of arrival

inline int count_running(const Jobs& jobs) {
  return static_cast<int>(std::ranges::count_if(jobs, [](const auto& entry) { return entry.second.is_running(); }));
}

}  // namespace hunch
