#pragma once

#include <compare>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/hash.h"
#include "grammar/rules.h"

namespace hunch::grammar {

// The calls that were open at some earlier byte.
using ContextId = uint32_t;
inline constexpr ContextId kNoContext = 0;     // of the root, which nothing called
inline constexpr ContextId kOwnContext = ~0u;  // within a context, that context

// One way to read the text so far: Earley's item, with a context in place of a position.
struct Item {
  NodeId node;
  // On return, the callers of `rule` in `context` go on.
  ContextId context = kNoContext;
  NodeId rule = kDead;
  uint32_t counter = 0;

  Item at(NodeId other) const { return {other, context, rule, counter}; }
  uint64_t hash() const {
    return mix_bits(mix_bits(uint64_t{node} << 32 | counter) ^ (uint64_t{context} << 32 | rule));
  }
  auto operator<=>(const Item&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

using Items = std::vector<Item>;

// Items in the order of their arrival, each once. It is both the queue and the memory of a search.
class ItemQueue {
 public:
  void clear();
  void add(const Item& item);

  size_t size() const { return items_.size(); }
  Item operator[](size_t index) const { return items_[index]; }
  size_t offers() const { return offers_; }  // the calls of `add`

 private:
  uint32_t& slot_of(const Item& item);

  Items items_;
  std::vector<uint32_t> slots_;  // a hash table of indices from 1
  size_t offers_ = 0;
};

// Gives each distinct list of items a number from 1, and an Entry. A number lasts until it is released.
template <class Entry>
class ItemsTable {
 public:
  // Returns 0 for a list that is not there.
  uint32_t find(const Items& items) const {
    const auto found = numbers_.find(items);
    return found == numbers_.end() ? 0 : found->second;
  }

  uint32_t insert(Items items, Entry entry) {
    if (free_.empty()) {
      free_.push_back(slots_.size());
      slots_.emplace_back();
    }
    const uint32_t number = free_.back();
    slots_[number] = {&numbers_.emplace(std::move(items), number).first->first, std::move(entry)};
    free_.pop_back();
    return number;
  }

  void release(uint32_t number) {
    numbers_.erase(numbers_.find(items(number)));
    slots_[number] = {};
    free_.push_back(number);
  }

  uint32_t end() const { return slots_.size(); }
  bool holds(uint32_t number) const { return slots_[number].items != nullptr; }
  const Items& items(uint32_t number) const { return *slots_[number].items; }
  Entry& operator[](uint32_t number) { return slots_[number].entry; }
  const Entry& operator[](uint32_t number) const { return slots_[number].entry; }

 private:
  struct Slot {
    const Items* items = nullptr;
    Entry entry;
  };
  struct Hash {
    size_t operator()(const Items& items) const {
      uint64_t hash = 0;
      for (const Item& item : items) hash = 31 * hash + item.hash();
      return hash;
    }
  };

  std::unordered_map<Items, uint32_t, Hash> numbers_;
  std::vector<Slot> slots_ = std::vector<Slot>(1);
  std::vector<uint32_t> free_;
};

}  // namespace hunch::grammar
