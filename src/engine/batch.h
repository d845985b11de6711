#pragma once

#include <optional>
#include <vector>

#include "distributed/pipelining/window_policy.h"
#include "engine/job.h"
#include "speculate/token_table.h"

namespace hunch {

// One job's part of a batch: its next `certain` tokens, and a tree of drafts after them.
struct BatchEntry {
  SequenceId id;
  Job* job;
  int certain;                 // tokens of its context: a chunk of the prompt, or the last token of the reply
  std::optional<Draft> draft;  // if the drafters were asked
  int64_t split_offset = 0;    // added to the counter of `split`
};

// What the next forward pass will compute.
struct Batch {
  std::vector<BatchEntry> entries;
  bool has_prefill = false;
  PassOverlap overlap;
  double planned_at = 0;  // by the speculator's clock, before drafting
};

// The last token of every job that is decoding and does not have that token in flight.
Batch decoding_batch(Jobs& jobs);

// The prompt tokens that running jobs have not yet sent, up to a large cap.
int prefill_tokens_left(const Jobs& jobs);

// Adds at most `rows` prompt tokens, shared fairly among tenants and their jobs. One tile whose rows must share a pass
// may go beyond that, as long as the whole batch stays within `max_rows`.
void add_prefill(Batch& batch, Jobs& jobs, int rows, int max_rows);

// Gives a tree to each entry whose request speculates, and removes the entries that have nothing to compute.
void add_drafts(Batch& batch, Speculator& speculator, const TokenTable& table, const WindowPolicy& windows);

}  // namespace hunch
