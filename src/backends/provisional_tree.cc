#include "backends/provisional_tree.h"

#include <algorithm>

#include "base/error.h"

namespace hunch {

int ProvisionalTree::slot_of(NodeId id) const {
  if (id == kTip || id == tip_) return kTipSlot;
  for (int slot = 0; slot < slot_count(); ++slot) {
    if (slots_[slot].id == id) return slot;
  }
  fail(ErrorKind::invalid_argument, "node {} is not in the sequence", id);
}

int ProvisionalTree::add(NodeId id, NodeId parent) {
  const auto holding = [&](NodeId wanted) {
    return std::find_if(slots_.begin(), slots_.end(), [&](const Entry& entry) { return entry.id == wanted; });
  };
  if (id < 0 || id == tip_ || holding(id) != slots_.end()) {
    fail(ErrorKind::invalid_argument, "node id {} is negative or in use", id);
  }
  const Entry entry{id, slot_of(parent)};
  const int slot = static_cast<int>(holding(kTip) - slots_.begin());
  if (slot == kMaxNodes) fail(ErrorKind::invalid_argument, "a sequence may have {} provisional nodes", kMaxNodes);
  if (slot == slot_count()) slots_.emplace_back();
  slots_[slot] = entry;
  return slot;
}

std::vector<int> ProvisionalTree::path(NodeId id) const {
  std::vector<int> slots;
  for (int slot = slot_of(id); slot != kTipSlot; slot = slots_[slot].parent_slot) slots.push_back(slot);
  std::reverse(slots.begin(), slots.end());
  return slots;
}

void ProvisionalTree::commit(NodeId id) {
  const int slot = slot_of(id);
  if (slot == kTipSlot) return;
  std::vector<bool> doomed = descendants_of(slot);
  doomed.flip();
  free_slots(doomed);
  for (Entry& entry : slots_) {
    if (entry.parent_slot == slot) entry.parent_slot = kTipSlot;
  }
  tip_ = id;
}

void ProvisionalTree::drop(NodeId id) {
  const int slot = slot_of(id);
  if (slot == kTipSlot) fail(ErrorKind::invalid_argument, "the tip is committed and cannot be dropped");
  std::vector<bool> doomed = descendants_of(slot);
  doomed[slot] = true;
  free_slots(doomed);
}

void ProvisionalTree::reset(NodeId tip) {
  slots_.clear();
  tip_ = tip;
}

std::vector<bool> ProvisionalTree::descendants_of(int slot) const {
  std::vector<bool> found(slots_.size());
  for (int other = 0; other < slot_count(); ++other) {
    int ancestor = slots_[other].parent_slot;
    while (ancestor != kTipSlot && ancestor != slot) ancestor = slots_[ancestor].parent_slot;
    found[other] = ancestor == slot;
  }
  return found;
}

void ProvisionalTree::free_slots(const std::vector<bool>& which) {
  for (int slot = 0; slot < slot_count(); ++slot) {
    if (which[slot]) slots_[slot] = {kTip, kTipSlot};
  }
  while (!slots_.empty() && slots_.back().id == kTip) slots_.pop_back();
}

}  // namespace hunch
