// Attention alone, so that long contexts, wide heads and large trees are quick on the reference too.

#include <cmath>

#include "backends/fixture.h"
#include "backends/reference/reference_ops.h"

namespace hunch::test {
namespace {

struct AttentionCase {
  int width;
  int heads;  // that share the one key head
  Reach reach;
  int prefix;
  int nodes;

  Graph graph() const {
    Graph g;
    const Cache cache = g.kv_write(g.input("k", width), g.input("v", width), 1, reach.window);
    g.output("y", g.attention(g.select_rows(g.input("q", heads * width)), cache, heads, reach));
    return g;
  }

  // Rows that are plain, zero, all at one extreme, or far larger than the others.
  Values inputs(Random& random, int rows) const {
    Values values;
    for (const auto& [name, count] : {std::pair("q", heads * width), {"k", width}, {"v", width}}) {
      Rows& block = values.blocks[name] = {count, {}};
      for (int row = 0; row < rows; ++row) {
        const int kind = random.below(20);
        for (const float value : random.normals(count, kind == 0 ? 0 : kind == 1 && *name == 'v' ? 100 : 1))
          block.data.push_back(kind == 2 ? -1 : value);
      }
    }
    return values;
  }

  // The last rows of a prompt, a tree, and after committing a path of it, one more row from a saved and restored copy.
  std::vector<float> run(Backend&& backend) const {
    Random random(prefix);
    const auto stage = backend.compile(graph());
    std::vector<float> all;
    const auto extend_by = [&](Stage& target, const std::vector<Node>& added, int certain) {
      const Segment segment{0, added, certain};
      const Values output = target.extend({&segment, 1}, inputs(random, std::ssize(added))).get();
      all.insert(all.end(), output.blocks.at("y").data.begin(), output.blocks.at("y").data.end());
    };
    for (const auto& [first, end] : {std::pair(0, prefix - 9), {prefix - 9, prefix}}) {
      std::vector<Node> prompt = chain(first, end - first);
      for (Node& node : prompt) node.wants_output = first > 0;
      extend_by(*stage, prompt, end - first);
    }
    std::vector<Node> tree = chain(prefix, nodes);
    std::vector<int> depths(nodes, 1);
    for (int i = 1; i < nodes; ++i) {
      if (!reach.sees_block) tree[i].parent = prefix + random.between(std::max(i - 4, 0), i - 1);
      tree[i].wants_output = i < 3 || i >= nodes - 6;
      depths[i] = depths[tree[i].parent - prefix] + 1;
    }
    extend_by(*stage, tree, 0);
    stage->commit(0, tree.back().id);

    const int length = prefix + depths.back();
    const auto copy = backend.compile(graph());
    for (int first = 0; as_savable(*stage) != nullptr && first <= length; first += Stretch::kPage) {
      const Stretch stretch{first, std::min(first + Stretch::kPage, length), first + Stretch::kPage > length};
      as_savable(*copy)->restore(0, stretch, as_savable(*stage)->save(0, stretch));
    }
    extend_by(as_savable(*stage) != nullptr ? *copy : *stage, chain(prefix + nodes, 1), 1);
    return all;
  }
};

TEST(Attention, GivesTheReferenceBitsForEveryCacheTypeShapeAndReach) {
  const AttentionCase cases[] = {{.width = 24, .heads = 7, .prefix = 251, .nodes = 65},
                                 {.width = 80, .heads = 1, .prefix = 513, .nodes = 130},
                                 {.width = 128, .heads = 4, .prefix = 509, .nodes = 9},
                                 {.width = 512, .heads = 2, .prefix = 61, .nodes = 5},
                                 {.width = 40, .heads = 3, .reach = {.window = 5}, .prefix = 250, .nodes = 40},
                                 {.width = 64, .heads = 2, .reach = {.window = 300}, .prefix = 700, .nodes = 12},
                                 {.width = 32, .heads = 2, .reach = {.sees_block = true}, .prefix = 252, .nodes = 8}};
  for (const AttentionCase& each : cases) {
    for (const CacheTypes types : kAllCacheTypes) {
      const std::vector<float> expected = each.run(ReferenceBackend(types));
      ASSERT_GT(expected.size(), 10 * each.heads * each.width);
      for (const auto& [name, kernels] : kernel_sets()) {
        for (const int threads : {1, 9}) {
          ASSERT_TRUE(SameBits(each.run(CpuBackend(*kernels, threads, types)), expected))
              << name << ", " << threads << " threads, heads of " << each.width << ", cache types "
              << name_of(types.keys) << " and " << name_of(types.values);
        }
      }
    }
  }
}

// A whole chunk of equal weights and extreme levels gives the largest integer sums.
TEST(Attention, TheMeanOfEqualValuesIsThatValue) {
  const AttentionCase shape{.width = 32, .heads = 1};
  const std::vector<Node> nodes = chain(0, 256);
  const Segment segment{0, nodes, 256};
  for (const auto& [name, kernels] : kernel_sets()) {
    const Rows ones{32, std::vector<float>(32 * 256, -127)};
    CpuBackend backend(*kernels, 1, kAllCacheTypes[1]);
    const Values output = backend.compile(shape.graph())
                              ->extend({&segment, 1}, {.blocks = {{"q", ones}, {"k", ones}, {"v", ones}}})
                              .get();
    EXPECT_THAT(output.blocks.at("y").data, testing::Each(testing::FloatNear(-127, 1e-4f))) << name;
  }
}

// The cache's own rounding is left out, by comparing with plain mathematics on the rounded entries.
TEST(Attention, ReferenceIsASoftmaxAcrossChunks) {
  constexpr int kWidth = 48;
  const auto number = [](const reference::CachedHeads& heads, int c) {
    return static_cast<double>(heads.numbers[c]) * (heads.scales.empty() ? 1 : heads.scales[c]);
  };
  for (const CacheType type : {CacheType::f16, CacheType::q8_0}) {
    Random random(5);
    std::vector<reference::CacheEntry> cache(700);
    std::vector<const reference::CacheEntry*> entries;
    entries.reserve(cache.size());
    for (auto& entry : cache) {
      entry = {reference::cached(random.normals(kWidth), kWidth, type),
               reference::cached(random.normals(kWidth, entries.size() == 300 ? 100 : 1), kWidth, type)};
      entries.push_back(&entry);
    }
    const std::vector<float> query = random.normals(kWidth);

    double total = 0, largest = 0;
    std::vector<double> weighted(kWidth);
    for (const auto& [keys, values] : cache) {
      double score = 0;
      for (int c = 0; c < kWidth; ++c) score += query[c] * number(keys, c) / 4;
      total += std::exp(score);
      largest = std::max(largest, std::exp(score));
      for (int c = 0; c < kWidth; ++c) weighted[c] += std::exp(score) * number(values, c);
    }
    // The outlier's values are below 300, so in its chunk a weight's step moves a sum by at most 300 / 32767 times the
    // largest weight. The 256 errors are even over a step, and the bound is four of their deviations.
    const double rounding = type == CacheType::f16 ? 0 : 4 * std::sqrt(256 / 12.0) * 300 / 32767 * largest / total;
    const std::vector<float> result = reference::attend(query, 0.25f, entries, 0);
    for (int c = 0; c < kWidth; ++c) EXPECT_NEAR(result[c], weighted[c] / total, 1e-5 + rounding);
  }
}

}  // namespace
}  // namespace hunch::test
