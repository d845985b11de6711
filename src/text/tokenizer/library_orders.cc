#include "text/tokenizer/library_orders.h"

#include <algorithm>
#include <bit>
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

// A key goes in front of its bucket, and a new bucket in front of the list. So placing the keys one by one groups them
// by bucket, in order of first use, and reverses the whole.
std::vector<int> place_all(std::span<const uint64_t> hashes, uint32_t bucket_count) {
  std::vector<uint32_t> buckets(hashes.size());
  std::vector<int> sizes(bucket_count);
  for (size_t i = 0; i < hashes.size(); ++i) ++sizes[buckets[i] = hashes[i] % bucket_count];

  std::vector<int> list(hashes.size());
  std::vector<int> fronts(bucket_count);
  int head = static_cast<int>(hashes.size());
  for (size_t i = 0; i < hashes.size(); ++i) {
    if (const int size = std::exchange(sizes[buckets[i]], 0)) fronts[buckets[i]] = std::exchange(head, head - size);
    list[--fronts[buckets[i]]] = static_cast<int>(i);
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
  // What a map rounds its number of buckets up to.
  static constexpr uint32_t kBucketCounts[] = {
      2,       3,       5,       7,       11,      13,      17,      19,      23,      29,      31,      37,
      41,      43,      47,      53,      59,      61,      67,      71,      73,      79,      83,      89,
      97,      103,     109,     113,     127,     137,     139,     149,     157,     167,     179,     193,
      199,     211,     227,     241,     257,     277,     293,     313,     337,     359,     383,     409,
      439,     467,     503,     541,     577,     619,     661,     709,     761,     823,     887,     953,
      1031,    1109,    1193,    1289,    1381,    1493,    1613,    1741,    1879,    2029,    2179,    2357,
      2549,    2753,    2971,    3209,    3469,    3739,    4027,    4349,    4703,    5087,    5503,    5953,
      6427,    6949,    7517,    8123,    8783,    9497,    10273,   11113,   12011,   12983,   14033,   15173,
      16411,   17749,   19183,   20753,   22447,   24281,   26267,   28411,   30727,   33223,   35933,   38873,
      42043,   45481,   49201,   53201,   57557,   62233,   67307,   72817,   78779,   85229,   92203,   99733,
      107897,  116731,  126271,  136607,  147793,  159871,  172933,  187091,  202409,  218971,  236897,  256279,
      277261,  299951,  324503,  351061,  379787,  410857,  444487,  480881,  520241,  562841,  608903,  658753,
      712697,  771049,  834181,  902483,  976369,  1056323, 1142821, 1236397, 1337629, 1447153, 1565659, 1693859,
      1832561, 1982627, 2144977, 2320627, 2510653, 2716249, 2938679, 3179303, 3439651, 3721303, 4026031, 4355707};
  const uint32_t* bucket_count = std::ranges::lower_bound(kBucketCounts, hashes.size());
  if (bucket_count == std::end(kBucketCounts))
    fail(ErrorKind::unsupported, "the order of {} tokens is not known", hashes.size());
  return place_all(hashes, *bucket_count);
}

}  // namespace hunch::text
