#include "engine/pending_tree.h"

#include <algorithm>

#include "base/exact_math.h"

namespace hunch {
namespace {

TokenLogProb step_to(const DraftTree& tree, int node) {
  return {tree[node].token, tree[node].score - tree[tree[node].parent].score};
}

}  // namespace

void PendingTree::add(const Draft& draft, WindowId pass, NodeId& next_id) {
  std::vector<int> own(draft.tree.size());  // by node of the draft
  for (int node = 1; node < draft.tree.size(); ++node) {
    const int parent = own[draft.tree[node].parent];
    if (const std::optional<int> known = tree_.child_holding(parent, draft.tree[node].token)) {
      own[node] = *known;
      continue;
    }
    own[node] = tree_.add(parent, step_to(draft.tree, node));
    const int row = sent_.back().pass == pass ? sent_.back().row + 1 : 0;
    const int level = sent_[parent].pass == pass ? sent_[parent].level + 1 : 1;
    sent_.push_back({next_id++, pass, row, level, draft.drafters[node]});
  }
}

void PendingTree::advance(int node) {
  DraftTree tree(tree_[node].token);
  std::vector<SentNode> sent = {sent_[node]};
  std::vector<int> kept_as(size(), -1);
  kept_as[node] = 0;
  for (int old = node + 1; old < size(); ++old) {
    const int parent = kept_as[tree_[old].parent];
    if (parent < 0) continue;
    kept_as[old] = tree.add(parent, step_to(tree_, old));
    sent.push_back(sent_[old]);
  }
  tree_ = std::move(tree);
  sent_ = std::move(sent);
}

bool PendingTree::has_nodes_of(WindowId pass) const {
  return std::ranges::binary_search(sent_, pass, {}, &SentNode::pass);
}

int PendingTree::oldest_pass_nodes() const {
  return static_cast<int>(std::ranges::upper_bound(sent_, sent_[0].pass, {}, &SentNode::pass) - sent_.begin());
}

// A pass lists its nodes best first, so each one's first child is its likeliest.
int PendingTree::best_path_length() const {
  int end = 0;
  for (int node = 1, count = oldest_pass_nodes(); node < count; ++node) end = tree_[node].parent == end ? node : end;
  return sent_[end].level;
}

double PendingTree::restart_probability() const {
  const int count = oldest_pass_nodes();
  double probability = 1;
  for (int node = count; node < size(); ++node)
    probability -= tree_[node].parent < count ? exact::exp(double{tree_[node].score}) : 0;
  return std::max(probability, 0.0);
}

}  // namespace hunch
