#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "speculate/calibration.h"
#include "speculate/cost_curve.h"
#include "speculate/draft_tree.h"
#include "speculate/drafter.h"

namespace hunch {

// A sequence that is about to be verified.
struct DraftRequest {
  SequenceId sequence;
  std::span<const Token> context;  // ends with the root
  int max_depth;
};

struct Draft {
  DraftTree tree;
  std::vector<Offers> offers;  // by node; empty if the drafters were not asked
};

// Merges all drafters into one tree for each sequence, and sizes the trees by the measured cost of a pass.
class Speculator {
 public:
  // `pinned_nodes` replaces the cost rule, for experiments: every tree gets that many nodes, if there are guesses.
  explicit Speculator(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<int> pinned_nodes = std::nullopt);

  // The trees share one pass, which has a row for each root and `other_rows` more.
  std::vector<Draft> draft(std::span<const DraftRequest> requests, int other_rows);
  void observe_pass(int rows, double milliseconds) { cost_.observe(rows, milliseconds); }

  // `context` has gained one token for each node of the accepted `path`.
  void commit(SequenceId sequence, std::span<const Token> context, const Draft& draft, std::span<const int> path);
  void read_prompt(SequenceId sequence, std::span<const Token> context, size_t first);
  void fork(SequenceId from, SequenceId to, size_t length);
  void release(SequenceId sequence);

 private:
  Draft grow(const DraftRequest& request, const Growth& growth);

  std::vector<std::unique_ptr<Drafter>> drafters_;
  std::optional<int> pinned_nodes_;
  Calibration calibration_;
  CostCurve cost_;
};

}  // namespace hunch
