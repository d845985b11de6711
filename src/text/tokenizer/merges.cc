#include "text/tokenizer/merges.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

#include "base/error.h"

namespace hunch::text {
namespace {

constexpr int32_t kNone = -1;

uint64_t pack(int32_t high, int32_t low) { return static_cast<uint64_t>(high) << 32 | static_cast<uint32_t>(low); }

}  // namespace

MergeTable::MergeTable(size_t capacity) : slots_(std::bit_ceil(2 * capacity)) {}

void MergeTable::add(const Merge& merge) {
  Merge& slot = slots_[slot_of(merge.left, merge.right)];
  if (slot.left == kNone) slot = merge;
}

const MergeTable::Merge* MergeTable::find(Symbol left, Symbol right) const {
  const Merge& slot = slots_[slot_of(left, right)];
  return slot.left == kNone ? nullptr : &slot;
}

size_t MergeTable::slot_of(Symbol left, Symbol right) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const size_t mask = slots_.size() - 1;
  size_t slot = (pack(left, right) * kGoldenRatio) >> 32 & mask;
  while (slots_[slot].left != kNone && (slots_[slot].left != left || slots_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void Merger::merge(std::vector<Symbol>& word) {
  if (word.size() > std::numeric_limits<int32_t>::max()) fail(ErrorKind::invalid_argument, "a word exceeds 2 GiB");
  const auto size = static_cast<int32_t>(word.size());
  links_.resize(size);
  for (int32_t i = 0; i < size; ++i) links_[i] = {i - 1, i + 1 < size ? i + 1 : kNone};
  for (int32_t i = 0; i < size; ++i) enqueue(word, i);

  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const uint64_t entry = heap_.back();
    heap_.pop_back();
    const auto left = static_cast<int32_t>(entry);
    const MergeTable::Merge* found = merge_at(word, left);
    if (!found || pack(found->rank, left) != entry) continue;

    const int32_t right = links_[left].next;
    word[left] = found->joined;
    word[right] = kNone;
    links_[left].next = links_[right].next;
    if (links_[left].next != kNone) links_[links_[left].next].previous = left;
    enqueue(word, links_[left].previous);
    enqueue(word, left);
  }
  std::erase(word, kNone);
}

const MergeTable::Merge* Merger::merge_at(const std::vector<Symbol>& word, int32_t position) const {
  if (position == kNone || word[position] == kNone || links_[position].next == kNone) return nullptr;
  return table_.find(word[position], word[links_[position].next]);
}

void Merger::enqueue(const std::vector<Symbol>& word, int32_t position) {
  if (const MergeTable::Merge* found = merge_at(word, position)) {
    heap_.push_back(pack(found->rank, position));
    std::push_heap(heap_.begin(), heap_.end(), std::greater());
  }
}

}  // namespace hunch::text
