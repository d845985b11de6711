#include "grammar/items.h"

namespace hunch::grammar {

void ItemQueue::clear() {
  items_.clear();
  slots_.assign(64, 0);
  offers_ = 0;
}

uint32_t& ItemQueue::slot_of(const Item& item) {
  for (size_t probe = item.hash();; ++probe) {
    uint32_t& slot = slots_[probe & (slots_.size() - 1)];
    if (slot == 0 || items_[slot - 1] == item) return slot;
  }
}

void ItemQueue::add(const Item& item) {
  if (item.node == kDead) return;
  ++offers_;
  uint32_t& slot = slot_of(item);
  if (slot != 0) return;
  items_.push_back(item);
  slot = items_.size();
  if (2 * items_.size() <= slots_.size()) return;
  slots_.assign(4 * slots_.size(), 0);
  for (size_t index = 0; index < items_.size(); ++index) slot_of(items_[index]) = index + 1;
}

}  // namespace hunch::grammar
