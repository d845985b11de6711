#pragma once

#include <vector>

#include "speculate/speculator.h"

namespace hunch {

// A job's nodes that have been sent to the model and may still be accepted: a tree under the context's last token. On
// one machine it is the draft of a single pass. On a ring, later passes add nodes at the end, under any earlier node.
class PendingTree {
 public:
  struct SentNode {
    NodeId id;
    WindowId pass;
    int row = 0;      // among its job's outputs of that pass
    int level = 0;    // drafts of that pass on the path to it, itself included; 0 for a certain token
    int drafter = 0;  // that is credited with it
  };

  // The root is a certain token.
  PendingTree(Token root, NodeId id, WindowId pass) : tree_(root), sent_{{id, pass}} {}

  const DraftTree& tree() const { return tree_; }
  int size() const { return tree_.size(); }
  const SentNode& operator[](int node) const { return sent_[node]; }

  // Adds the draft's nodes that the tree lacks, with ids from `next_id` on.
  void add(const Draft& draft, WindowId pass, NodeId& next_id);
  // How many nodes, from the root on, belong to the oldest pass. They are the ones to verify next.
  int oldest_pass_nodes() const;
  // The number of drafts on the oldest pass's likeliest path.
  int best_path_length() const;

  // The rest matters only with several passes in flight.

  // Makes `node` the root, and forgets all that does not descend from it.
  void advance(int node);
  bool has_nodes_of(WindowId pass) const;
  // The probability that verifying the oldest pass cancels every later pass in flight.
  double restart_probability() const;

 private:
  DraftTree tree_;
  std::vector<SentNode> sent_;  // by node
};

}  // namespace hunch
