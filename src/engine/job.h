#pragma once

#include <map>

#include "engine/generation.h"
#include "graph/stage.h"

namespace hunch {

// An unfinished request. Its id is that of its sequence.
struct Job {
  enum class State { waiting, running, paused };

  Job(Request request, const TokenTable& table, int context) : generation(std::move(request), table, context) {}

  Generation generation;
  State state = State::waiting;
  int cached = 0;                 // leading tokens of the context that the stage has committed
  size_t drafter_bytes = 0;       // that the drafters held when it was paused, and will take again
  double plain_milliseconds = 0;  // that its decoding passes would have taken without drafts

  const Request& request() const { return generation.request(); }
  bool is_running() const { return state == State::running; }
  int uncached() const { return static_cast<int>(generation.context().size()) - cached; }
  // Otherwise it is reading its prompt, or after a pause all of its text.
  bool is_decoding() const { return generation.has_begun() && uncached() == 1; }
};

using Jobs = std::map<SequenceId, Job>;  // in order of arrival

}  // namespace hunch
