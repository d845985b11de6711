#pragma once

#include <algorithm>
#include <vector>

#include "engine/batch.h"
#include "graph/language_model.h"

namespace hunch {

// One job's part of a forward pass.
struct PassEntry {
  SequenceId id;
  int certain;  // as BatchEntry::certain
  int scored;   // its first rows in the layers' output, which give log-probabilities of the prompt
  int outputs;  // its rows after those, one for each node of its tree
  bool is_drafted;
  bool is_decoding;
  int first_row;          // of its nodes, among all nodes of the pass
  bool is_stale = false;  // the job no longer needs it; only while several passes are in flight
  int first_logits = 0;   // its first row in PassResult::logits

  // The row of its tree's first node, among all nodes of the pass.
  int first_output_row() const { return first_row + std::max(certain - 1, 0); }
};

// A batch that has been given to the model's layers. Times are in milliseconds, by the speculator's clock.
struct ForwardPass {
  WindowId id;
  std::vector<PassEntry> entries;
  Pending<Values> output;
  int rows;
  double planned_at;        // before drafting
  double started_at;        // after drafting
  double own_milliseconds;  // that this machine's layers took
  double reading;           // the part of that which went into experts' misses
  bool has_stalled;         // it touched fresh memory, so its time says nothing about later passes

  bool is_live() const { return !std::ranges::all_of(entries, &PassEntry::is_stale); }
};

// What a pass has computed, without its stale entries.
struct PassResult {
  std::vector<PassEntry> entries;
  Logits logits;  // a row for each node that is to be verified
  Rows taps;      // a row for every node of the pass, if a drafter reads them
  double planned_at;
  Trip trip;  // the layers' time
  double own_milliseconds;
  double head_milliseconds;
};

// Runs batches through the target model, and tells the speculator what each pass cost.
class PassRunner {
 public:
  // Both arguments outlive the runner.
  PassRunner(LanguageModel& target, Speculator& speculator) : target_(target), speculator_(speculator) {}

  // Runs the layers, and records in each job what it now has in flight.
  ForwardPass forward(const Batch& batch);
  // Runs the output head on what the layers gave. The logits of a prompt's tokens go straight to its generation.
  PassResult compute_logits(ForwardPass pass, Jobs& jobs);

 private:
  PassEntry append_nodes(const BatchEntry& entry, std::vector<Node>& nodes, Values& input);
  void score_prompts(const Values& hidden, std::span<const int> rows, std::span<Generation* const> generations);
  void report_cost(const ForwardPass& pass, double milliseconds);

  LanguageModel& target_;
  Speculator& speculator_;
  WindowId next_pass_ = 1;
  NodeId next_node_ = 0;
};

}  // namespace hunch
