#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "engine/caches.h"
#include "engine/generation.h"
#include "engine/pending_tree.h"
#include "engine/prompt_images.h"
#include "graph/stage.h"

namespace hunch {

// An unfinished request. Its id is that of its sequence.
struct Job {
  enum class State { waiting, running, paused };

  Job(Request request, const TokenTable& table, int context, PromptImages taken)
      : generation(std::move(request), table, context), images(std::move(taken)) {}

  Generation generation;
  PromptImages images;
  CacheScope scope{generation.request().tenant};
  State state = State::waiting;
  int cached = 0;                      // leading tokens of the context that are committed in the KV cache
  int in_flight = 0;                   // tokens of the context after those, in passes that have not finished
  std::optional<PendingTree> pending;  // while the context's last token is in flight
  std::set<int> checkpoints;           // lengths still to come at which the prefix cache is to get a copy
  int64_t epochs = 0;                  // how many pending trees it has started, for Segment::epoch
  double answered_at = 0;              // when its latest pass finished, by the speculator's clock
  size_t drafter_bytes = 0;            // that the drafters held when it was paused, and will take again
  bool may_add_tables = true;          // whether its tenant had room for draft tables of its own when it started
  double plain_milliseconds = 0;       // that its decoding passes would have taken without drafts
  bool awaits_encoder = false;         // its next chunk of prefill has a tile without rows
  uint64_t encoder_turn = 0;           // when the encoder last began one of its tiles, by a count of all tiles
  int encoded_for = 0;                 // where the chunk of that tile starts

  const Request& request() const { return generation.request(); }
  bool is_running() const { return state == State::running; }
  // The context as the caches know it.
  std::span<const Token> key() const { return images.key(generation.context()); }
  int sent() const { return cached + in_flight; }
  // Tokens of the context that are not in the KV cache, and those of them that are not in flight either.
  int uncached() const { return static_cast<int>(generation.context().size()) - cached; }
  int unsent() const { return !is_running() || pending ? 0 : uncached() - in_flight; }
  // The unsent tokens up to the next checkpoint. No later token may be sent until that has been taken. Nor may
  // a tile that is not encoded yet.
  int sendable() const {
    int count = awaits_encoder ? 0 : unsent();
    if (const auto* tile = images.first_unencoded(sent())) count = std::clamp(tile->first - sent(), 0, count);
    return checkpoints.empty() ? count : std::min(count, *checkpoints.begin() - sent());
  }
  // Otherwise it is in prefill: of its prompt, or after a pause of its whole context.
  bool is_decoding() const { return generation.has_begun() && uncached() == 1; }
  bool is_longer_than(int tokens) const { return std::ssize(generation.context()) > tokens; }
  // Whether the context now needs LongRoPE's long factors, while its KV cache has the short ones.
  bool has_outgrown(int short_context) const { return scope.is_long != is_longer_than(short_context); }
};

using Jobs = std::map<SequenceId, Job>;  // in order of arrival

inline int count_running(const Jobs& jobs) {
  return static_cast<int>(std::ranges::count_if(jobs, [](const auto& entry) { return entry.second.is_running(); }));
}

}  // namespace hunch
