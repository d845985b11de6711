#include "text/tokenizer/library_orders.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace hunch::text {
namespace {

struct Item {
  size_t length;
  int position;
};

bool precedes(const Item& a, const Item& b) { return a.length > b.length; }

// The hole at `start` goes down to a leaf, and then back up to where `value` belongs.
void sink(std::span<Item> heap, size_t start, Item value) {
  size_t hole = start;
  for (size_t child = 2 * hole + 1; child < heap.size(); child = 2 * hole + 1) {
    if (child + 1 < heap.size() && !precedes(heap[child + 1], heap[child])) ++child;
    heap[hole] = heap[child];
    hole = child;
  }
  for (; hole != start && precedes(heap[(hole - 1) / 2], value); hole = (hole - 1) / 2)
    heap[hole] = heap[(hole - 1) / 2];
  heap[hole] = value;
}

void heap_sort(std::span<Item> items) {
  for (size_t slot = items.size() / 2; slot-- > 0;) sink(items, slot, items[slot]);
  for (size_t size = items.size() - 1; size > 0; --size)
    sink(items.first(size), 0, std::exchange(items[size], items[0]));
}

Item& median(Item& a, Item& b, Item& c) {
  if (precedes(a, b)) return precedes(b, c) ? b : precedes(a, c) ? c : a;
  return precedes(a, c) ? a : precedes(b, c) ? c : b;
}

// Leaves short ranges unsorted.
void partition(std::span<Item> items, int depth_budget) {
  if (items.size() <= 16) return;
  if (depth_budget == 0) return heap_sort(items);
  std::swap(items[0], median(items[1], items[items.size() / 2], items.back()));
  size_t left = 1;
  for (size_t right = items.size() - 1;; ++left, --right) {
    while (precedes(items[left], items[0])) ++left;
    while (precedes(items[0], items[right])) --right;
    if (left >= right) break;
    std::swap(items[left], items[right]);
  }
  partition(items.first(left), depth_budget - 1);
  partition(items.subspan(left), depth_budget - 1);
}

// A key goes in front of its bucket, and a new bucket in front of the list. So placing `keys` one by one groups them
// by bucket, in order of first use, and reverses the whole.
std::vector<int> place_all(std::span<const int> keys, std::span<const uint64_t> hashes, uint32_t bucket_count) {
  std::vector<uint32_t> buckets(keys.size());
  std::vector<int> sizes(bucket_count);
  for (size_t i = 0; i < keys.size(); ++i) ++sizes[buckets[i] = hashes[keys[i]] % bucket_count];

  std::vector<int> list(keys.size());
  std::vector<int> fronts(bucket_count);
  int head = static_cast<int>(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (const int size = std::exchange(sizes[buckets[i]], 0)) fronts[buckets[i]] = std::exchange(head, head - size);
    list[--fronts[buckets[i]]] = keys[i];
  }
  return list;
}

}  // namespace

std::vector<int> sorted_longest_first(std::span<const size_t> lengths) {
  std::vector<Item> items(lengths.size());
  for (int i = 0; i < items.size(); ++i) items[i] = {lengths[i], i};
  partition(items, 2 * (static_cast<int>(std::bit_width(items.size())) - 1));
  std::stable_sort(items.begin(), items.end(), precedes);  // what the closing insertion sort gives
  std::vector<int> order(items.size());
  std::ranges::transform(items, order.begin(), &Item::position);
  return order;
}

uint64_t map_hash(std::string_view key) {
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t x) { return x ^ x >> 47; };
  const auto little_endian = [](std::string_view bytes) {
    uint64_t word = 0;
    for (size_t i = 0; i < bytes.size(); ++i) word |= uint64_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
    return word;
  };
  uint64_t hash = 0xc70f6907 ^ key.size() * kFactor;
  for (; key.size() >= 8; key.remove_prefix(8))
    hash = (hash ^ fold(little_endian(key.substr(0, 8)) * kFactor) * kFactor) * kFactor;
  if (!key.empty()) hash = (hash ^ little_endian(key)) * kFactor;
  return fold(fold(hash) * kFactor);
}

std::vector<int> map_order(std::span<const uint64_t> hashes) {
  constexpr uint32_t kBucketCounts[] = {13,    29,    59,    127,    257,    541,    1109,    2357,    5087,   10273,
                                        20753, 42043, 85229, 172933, 351061, 712697, 1447153, 2938679, 5967347};
  std::vector<int> list;
  for (const uint32_t bucket_count : kBucketCounts) {
    const int rehashed = static_cast<int>(list.size());
    list.resize(std::min<size_t>(hashes.size(), bucket_count));
    std::iota(list.begin() + rehashed, list.end(), rehashed);
    list = place_all(list, hashes, bucket_count);
    if (list.size() == hashes.size()) return list;
  }
  fail(ErrorKind::unsupported, "the order of more than {} tokens is not known", list.size());
}

}  // namespace hunch::text
