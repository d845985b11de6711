#include "text/tokenizer/library_orders.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <unordered_map>

#include "gguf/reader.h"
#include "support/files.h"

namespace hunch::text {
namespace {

using Keys = std::vector<std::string>;

Keys numbered_keys(int count) {
  Keys keys(count);
  for (int i = 0; i < count; ++i) keys[i] = "t" + std::to_string(i);
  return keys;
}

std::vector<int> our_order(const Keys& keys) {
  std::vector<uint64_t> hashes(keys.size());
  std::ranges::transform(keys, hashes.begin(), map_hash);
  return map_order(hashes);
}

TEST(LibraryOrders, GiveTheValuesOfGcc12) {
  EXPECT_EQ(map_hash(""), 0x553e93901e462a6e);
  EXPECT_EQ(map_hash("a"), 0x454ddee488c1ed6b);
  EXPECT_EQ(map_hash("12345678"), 0x8c5b90a33a04dca5);
  EXPECT_EQ(map_hash("<|im_end|>"), 0x1c4ad163ccd5c545);
  EXPECT_EQ(map_hash("<|endoftext|>"), 0x2b34c074254b95f4);
  EXPECT_EQ(map_hash("<｜end▁of▁sentence｜>"), 0x43ce00702513a330);

  using Order = std::vector<int>;
  EXPECT_EQ(our_order(numbered_keys(13)), (Order{11, 12, 9, 8, 5, 4, 3, 2, 6, 1, 10, 7, 0}));
  EXPECT_EQ(our_order(numbered_keys(14)), (Order{12, 9, 8, 7, 10, 6, 5, 13, 11, 4, 3, 2, 1, 0}));
  EXPECT_EQ(our_order(numbered_keys(30)), (Order{27, 25, 29, 20, 17, 15, 21, 14, 23, 13, 12, 11, 26, 10, 9,
                                                 16, 8,  22, 19, 7,  6,  28, 5,  4,  3,  18, 2,  1,  24, 0}));

  using Lengths = std::vector<size_t>;
  EXPECT_EQ(sorted_longest_first(Lengths(17, 1)), (Order{8, 16, 15, 14, 13, 12, 11, 10, 9, 0, 7, 6, 5, 4, 3, 2, 1}));
  EXPECT_EQ(sorted_longest_first(Lengths{1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2}),
            (Order{2, 17, 5, 14, 8, 11, 10, 19, 16, 13, 7, 4, 1, 0, 9, 12, 6, 15, 3, 18}));
  EXPECT_EQ(sorted_longest_first(Lengths{1,  22, 3,  20, 2,  18, 1,  16, 3, 14, 2, 12, 1, 10, 3, 8, 2, 6, 1, 4,
                                         23, 21, 19, 17, 15, 13, 11, 9,  7, 5,  1, 2,  3, 1,  2, 3, 1, 2, 3, 1}),
            (Order{20, 1, 21, 3,  22, 5,  23, 7,  24, 9,  25, 11, 26, 13, 27, 15, 28, 17, 29, 19,
                   35, 8, 2,  14, 38, 32, 37, 16, 10, 31, 4,  34, 6,  36, 18, 39, 30, 0,  12, 33}));
}

#if defined(__GLIBCXX__) && SIZE_MAX == UINT64_MAX

template <class Precedes>
std::vector<int> std_sorted(size_t count, Precedes precedes) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), precedes);
  return order;
}

// Lengths are settled only when a comparison needs them, so that every pivot is among the longest that are left. That
// exhausts the depth budget, and the items that the heap sort is the first to compare get few distinct lengths.
std::vector<size_t> worst_case(size_t count, std::mt19937& random) {
  std::vector<size_t> lengths(count);
  size_t next = count + 4;
  int pivot = 0;
  std_sorted(count, [&](int a, int b) {
    if (lengths[a] == 0 && lengths[b] == 0) lengths[a == pivot ? a : b] = next--;
    if (lengths[a] == 0 || lengths[b] == 0) pivot = lengths[a] == 0 ? a : b;
    return lengths[a] > lengths[b];
  });
  for (size_t& length : lengths) length = length > count / 2 ? length : random() % 3;
  return lengths;
}

TEST(LibraryOrders, SortIsLibstdcxxs) {
  std::mt19937 random(3);
  for (size_t count = 0; count < 6000; count += count < 300 ? 1 : 997) {
    std::vector<size_t> few_distinct(count);
    for (size_t& length : few_distinct) length = random() % (1 + count % 7);
    for (const std::vector<size_t>& lengths : {few_distinct, worst_case(count, random)}) {
      ASSERT_EQ(sorted_longest_first(lengths), std_sorted(count, [&](int a, int b) { return lengths[a] > lengths[b]; }))
          << count;
    }
  }
}

TEST(LibraryOrders, HashIsLibstdcxxs) {
  for (std::string key; key.size() < 40; key += static_cast<char>(0xff - 5 * key.size()))
    EXPECT_EQ(map_hash(key), std::hash<std::string>()(key)) << key.size();
}

std::vector<int> std_order(const Keys& keys) {
  std::unordered_map<std::string, int> map;
  map.reserve(keys.size());
  for (int i = 0; i < keys.size(); ++i) map[keys[i]] = i;
  std::vector<int> order;
  order.reserve(keys.size());
  for (const auto& entry : map) order.push_back(entry.second);
  return order;
}

TEST(LibraryOrders, MapIsLibstdcxxsOnBothSidesOfEachBucketCount) {
  for (int count = 0; count < 20'000;) {
    ASSERT_TRUE(our_order(numbered_keys(count)) == std_order(numbered_keys(count))) << count;
    std::unordered_map<std::string, int> map;
    map.reserve(count);
    count = std::max(count + 1, static_cast<int>(map.bucket_count()));
  }
  for (const int count : {32'000, 128'256, 151'936, 262'144})
    ASSERT_TRUE(our_order(numbered_keys(count)) == std_order(numbered_keys(count))) << count;
}

TEST(LibraryOrders, MapIsLibstdcxxsOnARealVocabulary) {
  const auto path = test::shared_data("tokenizers/ggml-vocab-gpt-2.gguf");
  if (!path) GTEST_SKIP() << "llama.cpp's test vocabulary gpt-2 is absent";
  const Keys keys = *gguf::Reader(*path).metadata().strings("tokenizer.ggml.tokens");
  EXPECT_TRUE(our_order(keys) == std_order(keys));
}

#endif

}  // namespace
}  // namespace hunch::text
