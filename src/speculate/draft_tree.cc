#include "speculate/draft_tree.h"

#include <queue>

namespace hunch {

int DraftTree::add(int parent, TokenLogProb child) {
  nodes_.push_back({child.token, parent, nodes_[parent].depth + 1, nodes_[parent].score + child.log_prob});
  return size() - 1;
}

std::optional<int> DraftTree::child_holding(int node, Token token) const {
  for (int child = node + 1; child < size(); ++child) {
    if (nodes_[child].parent == node && nodes_[child].token == token) return child;
  }
  return std::nullopt;
}

std::vector<Token> DraftTree::path_to(int node) const {
  std::vector<Token> path(nodes_[node].depth);
  for (; node != 0; node = nodes_[node].parent) path[nodes_[node].depth - 1] = nodes_[node].token;
  return path;
}

bool DraftTree::sees(int node, int other) const {
  while (node > other) node = nodes_[node].parent;
  return node == other;
}

DraftTree grow_best_first(Token root, const Growth& growth, const Expand& expand) {
  struct NextNode {
    float score;
    int order;
    int parent;
    int rank;
    bool operator<(const NextNode& other) const {
      return score != other.score ? score < other.score : order > other.order;
    }
  };

  DraftTree tree(root);
  if (growth.budget <= 0) return tree;
  std::vector<std::vector<TokenLogProb>> children{expand(tree, 0)};  // by node
  std::priority_queue<NextNode> heap;
  int pushed = 0;

  const auto offer = [&](int parent, int rank) {
    if (rank < children[parent].size())
      heap.push({tree[parent].score + children[parent][rank].log_prob, pushed++, parent, rank});
  };
  const auto insert = [&](int parent, int rank) {
    const int node = tree.add(parent, children[parent][rank]);
    children.push_back(expand(tree, node));
    offer(parent, rank + 1);
    return node;
  };

  if (growth.chain_seed) {
    for (int node = 0; tree.size() <= growth.budget && !children[node].empty();) node = insert(node, 0);
  } else {
    offer(0, 0);
  }
  while (tree.size() <= growth.budget && !heap.empty() && heap.top().score >= growth.min_score) {
    const NextNode best = heap.top();
    heap.pop();
    offer(insert(best.parent, best.rank), 0);
  }
  return tree;
}

std::vector<int> follow(const DraftTree& tree, const std::function<std::optional<Token>(int node)>& pick) {
  std::vector<int> path;
  for (std::optional<int> node = 0; node;) {
    path.push_back(*node);
    const std::optional<Token> token = pick(*node);
    node = token ? tree.child_holding(*node, *token) : std::nullopt;
  }
  return path;
}

}  // namespace hunch
