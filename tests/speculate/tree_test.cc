#include <nlohmann/json.hpp>

#include <cmath>

#include "base/file.h"
#include "sampling/top_k.h"
#include "speculate/draft_tree.h"
#include "support/files.h"

namespace hunch {
namespace {

using nlohmann::json;
using testing::ElementsAre;

json vectors(const char* name) {
  return json::parse(read_file(test::source_path("tests/data/trees.json"), 1 << 20)).at(name);
}

TEST(TreeVectors, TopK) {
  const json cases = vectors("top_k");
  ASSERT_EQ(cases.size(), 13);
  for (const json& c : cases) {
    SCOPED_TRACE(c["name"].dump());
    for (size_t row = 0; row < c["logits"].size(); ++row) {
      std::vector<float> logits;
      for (const json& logit : c["logits"][row]) logits.push_back(logit.is_null() ? -INFINITY : logit.get<float>());
      const std::vector<TokenLogProb> best = top_log_probs(logits, c["k"], c["temperature"]);
      ASSERT_EQ(best.size(), c["token_ids"][row].size());
      for (size_t rank = 0; rank < best.size(); ++rank) {
        const double expected = c["log_probs"][row][rank];
        EXPECT_EQ(best[rank].token, c["token_ids"][row][rank].get<Token>());
        EXPECT_NEAR(best[rank].log_prob, expected, 1e-4 + 1e-5 * std::abs(expected));
      }
    }
  }
}

TEST(TreeVectors, Build) {
  const json cases = vectors("build");
  ASSERT_EQ(cases.size(), 19);
  for (const json& c : cases) {
    SCOPED_TRACE(c["name"].dump());
    const DraftTree tree = grow_best_first(-1, {c["budget"], c["chain_seed"]}, [&](const DraftTree& grown, int node) {
      std::vector<TokenLogProb> children;
      const int row = grown[node].depth;
      for (int rank = 0; row < c["token_ids"].size() && rank < c["k"].get<int>(); ++rank) {
        children.push_back({c["token_ids"][row][rank], c["log_probs"][row][rank]});
      }
      return children;
    });
    ASSERT_EQ(tree.size() - 1, c["n_nodes"].get<int>());
    for (int node = 0; node < tree.size(); ++node) {
      EXPECT_EQ(tree[node].token, c["tokens"][node].get<Token>());
      EXPECT_EQ(tree[node].parent, c["parents"][node].get<int>());
      EXPECT_EQ(tree[node].depth, c["depths"][node].get<int>());
      std::string visible;
      for (int other = 0; other < tree.size(); ++other) visible += tree.sees(node, other) ? '1' : '0';
      EXPECT_EQ(visible, c["visibility"][node].get<std::string>());
    }
  }
}

TEST(TreeVectors, Follow) {
  const json cases = vectors("follow");
  ASSERT_EQ(cases.size(), 10);
  for (const json& c : cases) {
    SCOPED_TRACE(c["name"].dump());
    DraftTree tree(-1);
    for (size_t node = 1; node < c["tokens"].size(); ++node) tree.add(c["parents"][node], {c["tokens"][node], 0});
    Token last = -1;
    const std::vector<int> path = follow(tree, [&](int node) { return last = c["posterior"][node]; });
    EXPECT_EQ(path, c["accepted"].get<std::vector<int>>());
    EXPECT_EQ(path.back(), c["last_node"].get<int>());
    EXPECT_EQ(last, c["next_token"].get<Token>());
  }
}

TEST(TopK, RanksTiesByIdAndSkipsMinusInfinity) {
  const float half = std::log(0.5f);
  EXPECT_THAT(top_log_probs(std::vector<float>{-INFINITY, 3, -INFINITY, 3}, 8),
              ElementsAre(TokenLogProb{1, half}, TokenLogProb{3, half}));
  EXPECT_THAT(top_log_probs(std::vector<float>{-INFINITY}, 2), testing::IsEmpty());
  const std::vector<Logit> best = top_k(std::vector<float>(100, 1), 2);
  EXPECT_EQ(best[0].token, 0);
  EXPECT_EQ(best[1].token, 1);
}

TEST(Tree, BreaksTiesByOrderOfDiscoveryAndStopsAtTheFloor) {
  const Expand even = [](const DraftTree&, int) { return std::vector<TokenLogProb>{{1, -1}, {2, -1}}; };
  const DraftTree tree = grow_best_first(0, {.budget = 100, .min_score = -2}, even);
  std::vector<std::vector<Token>> paths;
  for (int node = 1; node < tree.size(); ++node) paths.push_back(tree.path_to(node));
  EXPECT_EQ(paths, (std::vector<std::vector<Token>>{{1}, {2}, {1, 1}, {2, 1}, {1, 2}, {2, 2}}));
  EXPECT_THAT(follow(tree, [](int node) { return node == 0 ? std::optional(2) : std::nullopt; }), ElementsAre(0, 2));
}

}  // namespace
}  // namespace hunch
