#include "backends/cpu/state_walk.h"

#include <algorithm>
#include <map>

namespace hunch::cpu {
namespace {

struct Branch {
  int slot = StateWalk::kNone;
  int parent = 0;
  int row = StateWalk::kNone;
  int size = 1;  // of its subtree
  std::vector<int> children;
};

// The tip comes first, and every parent before its children.
void add_visits(std::vector<Branch>& tree, StateWalk& walk) {
  for (size_t node = tree.size() - 1; node > 0; --node) tree[tree[node].parent].size += tree[node].size;
  std::vector<std::pair<int, StateWalk::Visit>> pending;
  const auto add_children = [&](int node, int state) {
    std::vector<int>& children = tree[node].children;
    std::ranges::sort(children, std::greater(), [&](int child) { return tree[child].size; });
    for (const int child : children) {
      const bool takes_over = child == children.front() && state != StateWalk::kCommitted;
      pending.push_back({child, {tree[child].row, tree[child].slot, state, takes_over ? state : state + 1}});
    }
  };
  add_children(0, StateWalk::kCommitted);
  while (!pending.empty()) {
    const auto [node, visit] = pending.back();
    pending.pop_back();
    walk.visits.push_back(visit);
    walk.spares = std::max(walk.spares, visit.to + 1);
    add_children(node, visit.to);
  }
}

}  // namespace

std::vector<StateWalk> plan_walks(std::span<const Placement> rows) {
  std::vector<StateWalk> walks;
  for (int row = 0; row < rows.size();) {
    StateWalk& walk = walks.emplace_back(StateWalk{row});
    std::vector<Branch> tree(1);
    std::map<int, int> node_of_slot;
    for (; row < rows.size() && rows[row].sequence == rows[walk.first_row].sequence; ++row) {
      if (rows[row].is_committed()) {
        walk.visits.push_back({row, StateWalk::kNone, StateWalk::kCommitted, StateWalk::kCommitted});
        ++walk.certain;
        continue;
      }
      int node = 0;
      for (const int slot : rows[row].path) {
        const auto [known, is_new] = node_of_slot.try_emplace(slot, static_cast<int>(tree.size()));
        if (is_new) {
          tree[node].children.push_back(known->second);
          tree.push_back({slot, node});
        }
        node = known->second;
      }
      tree[node].row = row;
    }
    add_visits(tree, walk);
  }
  return walks;
}

}  // namespace hunch::cpu
