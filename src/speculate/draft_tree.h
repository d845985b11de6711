#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "hunch/request.h"

namespace hunch {

// Draft tokens that hang from the last sampled token, which is node 0. Parents come before their children, and siblings
// hold distinct tokens.
class DraftTree {
 public:
  struct Node {
    Token token;
    int parent;   // -1 for the root
    int depth;    // 0 for the root
    float score;  // the log of the probability that the path to here is accepted
  };

  explicit DraftTree(Token root) : nodes_{{root, -1, 0, 0}} {}

  int size() const { return static_cast<int>(nodes_.size()); }  // the root included
  const Node& operator[](int node) const { return nodes_[node]; }

  // Returns the new node.
  int add(int parent, TokenLogProb child);
  // Keeps the first `size` nodes.
  void truncate(int size) { nodes_.resize(size); }

  std::optional<int> child_holding(int node, Token token) const;
  // The tokens from below the root down to `node`.
  std::vector<Token> path_to(int node) const;
  // Whether `other` is `node` or one of its ancestors, which with the committed prefix is all that `node` attends to.
  bool sees(int node, int other) const;

 private:
  std::vector<Node> nodes_;
};

struct Growth {
  int budget;               // the most nodes, root excluded
  bool chain_seed = false;  // first follow the best child all the way down, whatever its score
  float min_score = -1e30f;
};

// The tokens that may follow a node, best first, each with its log-probability given the node. Called once a node, in
// order of insertion.
using Expand = std::function<std::vector<TokenLogProb>(const DraftTree& tree, int node)>;

// Adds the most likely paths first (DDTree), so that without a chain seed every prefix of the nodes is the best tree of
// its size. Among equal scores, the candidate that was found first wins.
DraftTree grow_best_first(Token root, const Growth& growth, const Expand& expand);

// Walks down from the root while the target agrees, and returns the nodes visited. `pick` gives the target's token at a
// node, or nothing to end the walk there.
std::vector<int> follow(const DraftTree& tree, const std::function<std::optional<Token>(int node)>& pick);

}  // namespace hunch
