#include "engine/loop_rules.h"

#include <nlohmann/json.hpp>

#include <numeric>

#include "base/file.h"
#include "support/files.h"

namespace hunch::loops {
namespace {

using nlohmann::json;

std::vector<Token> distinct(int count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

TEST(LoopRules, Vectors) {
  const json cases = json::parse(read_file(test::source_path("tests/data/loops.json"), 1 << 20)).at("cases");
  ASSERT_EQ(cases.size(), 41);
  for (const json& c : cases) {
    SCOPED_TRACE(c["name"].dump());
    const auto ids = c["ids"].get<std::vector<Token>>();
    EXPECT_EQ(covered_in_tail(ids, 600), c["covered_600"].get<size_t>());
    EXPECT_EQ(covered_in_tail(ids, 256), c["covered_256"].get<size_t>());
    EXPECT_EQ(is_loop(ids), c["is_loop"].get<bool>());
    EXPECT_EQ(should_abort(ids), c["should_abort"].get<bool>());
    EXPECT_EQ(clean_prefix_len(ids), c["clean_prefix_len"].get<size_t>());
    EXPECT_EQ(kept_len(ids, should_abort(ids)), c["kept_len"].get<size_t>());
  }
}

TEST(LoopRules, TheCutWaitsForThe61stCoveredToken) {
  std::vector<Token> ids = distinct(500);
  for (int i = 0; i < 300; ++i) ids.push_back(500 + i % 10);
  EXPECT_EQ(clean_prefix_len(ids), 371);
}

TEST(LoopRules, AWindowWithExactly60CoveredTokensIsClean) {
  std::vector<Token> ids = distinct(140);
  for (const Token token : distinct(60)) ids.push_back(token);
  EXPECT_EQ(clean_prefix_len(ids), 200);
}

TEST(LoopRules, AnAnswerIsAbortedOnlyAtMultiplesOf32) {
  std::vector<Token> ids = distinct(300);
  while (!should_abort(ids)) ids.push_back(1000);
  ASSERT_EQ(ids.size(), 506);  // the first of the run is not covered, and then 205 are
  ids.resize(511, 1000);
  EXPECT_EQ(abort_len(ids), std::nullopt);
  ids.resize(600, 1000);
  EXPECT_EQ(abort_len(ids), 512);
}

TEST(LoopRules, ACleanPrefixIsKeptFrom256TokensOn) {
  for (const auto& [before_loop, kept] : {std::pair(393, 0), std::pair(394, 256)}) {
    std::vector<Token> ids = distinct(before_loop);
    ids.resize(before_loop + 210, 1000);
    EXPECT_EQ(kept_len(ids, true), kept);
    EXPECT_EQ(kept_len(ids, false), ids.size());
  }
}

}  // namespace
}  // namespace hunch::loops
