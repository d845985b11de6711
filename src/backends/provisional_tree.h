#pragma once

#include <vector>

#include "graph/stage.h"

namespace hunch {

// The shape of one sequence's provisional nodes. Each has a slot, a small number that says where its keys and values
// are kept; slots are reused, lowest first. Unknown and repeated ids throw.
class ProvisionalTree {
 public:
  static constexpr int kMaxNodes = 4096;

  // Returns the node's slot.
  int add(NodeId id, NodeId parent);
  // The slots from just below the tip down to `id`; none for the tip.
  std::vector<int> path(NodeId id) const;
  // Makes `id` the tip and keeps only its descendants.
  void commit(NodeId id);
  void drop(NodeId id);
  // Forgets all nodes, and gives the tip a name.
  void reset(NodeId tip = kTip);

  // One more than the highest slot in use.
  int slot_count() const { return static_cast<int>(slots_.size()); }

 private:
  static constexpr int kTipSlot = -1;

  struct Entry {
    NodeId id;  // kTip when the slot is free
    int parent_slot;
  };

  int slot_of(NodeId id) const;
  std::vector<bool> descendants_of(int slot) const;
  void free_slots(const std::vector<bool>& which);

  std::vector<Entry> slots_;
  NodeId tip_ = kTip;
};

}  // namespace hunch
