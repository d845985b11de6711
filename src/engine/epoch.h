#pragma once

#include <vector>

#include "speculate/speculator.h"

namespace hunch {

// The nodes of one sequence that are on their way through the stages and may still be right. They form one tree under
// the last token of the reply. Each window adds nodes at the end, which may hang from any earlier node.
class Epoch {
 public:
  struct Sent {
    NodeId id;
    WindowId window;
    int row = 0;      // in the answer to its window
    int level = 0;    // candidates of its window on the path to it, itself included; 0 for a token that was certain
    int drafter = 0;  // that gets the credit
  };

  // Opens with a root that is certain.
  Epoch(Token root, NodeId id, WindowId window) : tree_(root), sent_{{id, window}} {}

  const DraftTree& tree() const { return tree_; }
  int size() const { return tree_.size(); }
  const Sent& operator[](int node) const { return sent_[node]; }

  // Adds the draft's nodes that it lacks, with ids from `next_id` on.
  void add(const Draft& draft, WindowId window, NodeId& next_id);
  // Makes `node` the root, and forgets all that does not descend from it.
  void advance(int node);

  bool has(WindowId window) const;
  // How many nodes, from the root on, belong to the oldest window.
  int front() const;
  // The candidates on that window's likeliest path.
  int spine() const;
  // That the answer to that window leads to no later one.
  double chance_to_end() const;

 private:
  DraftTree tree_;
  std::vector<Sent> sent_;  // by node
};

}  // namespace hunch
