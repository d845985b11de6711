#include <map>

#include "speculate/drafters/ngram_drafter.h"
#include "speculate/speculator.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch {
namespace {

using Tokens = std::vector<Token>;

TEST(NgramTable, HasTheStatedHashAndSize) {
  const NgramTable table(2);
  EXPECT_EQ(NgramTable::hash(Tokens{3, 5}), 3 * 6364136223846793005ULL + 5);
  EXPECT_EQ(table.index(Tokens{3, 5}), (3 * 6364136223846793005ULL + 5) % 4194304);
  EXPECT_EQ(table.roll(NgramTable::hash(Tokens{3, 5}), 3, 9), NgramTable::hash(Tokens{5, 9}));
  EXPECT_EQ(table.n(), 2);
  EXPECT_EQ(table.size(), 4194304);
  EXPECT_EQ(table.size_bytes(), 28 << 20);
}

TEST(NgramTable, RandomOperationsAndStatisticsMatchAPlainModel) {
  struct Slot {
    Tokens context;
    Token token;
    int score;
  };
  NgramTable table(2, 13);
  std::map<size_t, Slot> slots;
  size_t clashes = 0;
  size_t changes = 0;
  test::Random random(1);
  for (int step = 0; step < 30000; ++step) {
    const Tokens context = {random.below(4), random.below(4)};
    const NgramTable::Key key = table.key(context);
    const Token token = random.below(2);
    const auto held = slots.find(key.index);
    Slot* own = held != slots.end() && held->second.context == context ? &held->second : nullptr;
    const bool is_same = own != nullptr && own->token == token;
    const auto shift = [&](bool applies, int change) {
      if (applies) own->score = std::clamp(own->score + change, -5, 20);
    };
    const int choice = random.below(4000);
    const bool is_rising = step / 3000 % 2 == 0;  // reaches both ends of the scale
    if (choice == 0) {
      table.reset();
      slots.clear();
      clashes = changes = 0;
    } else if (choice < 10) {
      table.prune_low_score();
      std::erase_if(slots, [](const auto& entry) { return entry.second.score < 0; });
    } else if (choice < 200) {
      table.add(key, token);
      if (!is_same && held != slots.end()) ++(own != nullptr ? changes : clashes);
      if (!is_same) slots[key.index] = {context, token, 3};
    } else if (choice < 2000) {
      is_rising ? table.inc_score(key) : table.dec_score(key);
      shift(own != nullptr, is_rising ? 1 : -1);
    } else {
      is_rising ? table.inc_score_by_index(key, token) : table.dec_score_by_index(key, token);
      shift(is_same, is_rising ? 1 : -1);
    }

    const auto now = slots.find(key.index);
    const bool is_stored = now != slots.end() && now->second.context == context;
    ASSERT_EQ(table.get(key).token, is_stored ? now->second.token : NgramTable::kEmpty);
    ASSERT_EQ(table.get(key).score, is_stored ? now->second.score : 0);
    const auto count = [&](int low, int high) {
      return static_cast<size_t>(std::ranges::count_if(
          slots, [&](const auto& entry) { return entry.second.score >= low && entry.second.score <= high; }));
    };
    ASSERT_EQ((std::array{table.used(), table.below_threshold(), table.at_min(), table.at_max(), table.at_insert(),
                          table.clashes(), table.changed_continuations(), table.collisions()}),
              (std::array{slots.size(), count(-5, -1), count(-5, -5), count(20, 20), count(3, 3), clashes, changes,
                          clashes + changes}));
  }
}

TEST(NgramTable, IgnoresASlotNumberOutOfRange) {
  NgramTable table(1, 4);
  table.inc_score_by_index({4, 0}, 1);
  table.dec_score({1 << 30, 0});
  EXPECT_EQ(table.used(), 0);
}

TEST(NgramTable, PruningCountsOnlyOccupiedSlotsAsUsed) {
  NgramTable table(1, 100);
  table.add(table.key(Tokens{1}), 5);
  table.add(table.key(Tokens{2}), 5);
  for (int i = 0; i < 4; ++i) table.dec_score(table.key(Tokens{2}));
  table.prune_low_score();
  EXPECT_EQ(table.used(), 1);
}

TEST(NgramTable, AReplacementStartsAtTheInsertScore) {
  NgramTable table(1, 100);
  const NgramTable::Key key = table.key(Tokens{1});
  table.add(key, 5);
  table.inc_score(key);
  table.add(key, 6);
  EXPECT_EQ(table.get(key).score, 3);
}

TEST(NgramTable, TellsAClashFromAChangedContinuation) {
  NgramTable table(1, 1);
  table.add(table.key(Tokens{1}), 5);
  EXPECT_EQ(table.get(table.key(Tokens{2})).token, NgramTable::kEmpty);
  table.add(table.key(Tokens{2}), 5);
  table.add(table.key(Tokens{2}), 6);
  table.add(table.key(Tokens{2}), 7);
  EXPECT_EQ(table.clashes(), 1);
  EXPECT_EQ(table.changed_continuations(), 2);
}

// A table over single tokens, driven as the engine drives it.
class NgramDriving : public testing::Test {
 protected:
  NgramDriving() : speculator_(drafters(), nullptr, {.nodes = 8}) { speculator_.begin(0, {Tokens{1, 2, 3, 4, 5}, 0}); }

  // Drafts after `root`, while the target gives `truth`. Returns the number of drafted nodes.
  int round(Token root, const Tokens& truth) {
    Tokens context = {root};
    const DraftRequest request{0, context, 8};
    const Draft draft = std::move(speculator_.draft({&request, 1}, 0)[0]);
    const std::vector<int> path = follow(draft.tree, [&](int node) {
      context.push_back(truth[draft.tree[node].depth]);
      return context.size() <= truth.size() ? std::optional(context.back()) : std::nullopt;
    });
    speculator_.commit(0, context, static_cast<int>(path.size()));
    return draft.tree.size() - 1;
  }

  NgramTable::Entry after(Token token) const { return drafter_->table().get(drafter_->table().key(Tokens{token})); }

  std::vector<std::unique_ptr<Drafter>> drafters() {
    std::vector<std::unique_ptr<Drafter>> list;
    list.emplace_back(drafter_);
    return list;
  }

  NgramDrafter* drafter_ = new NgramDrafter(1, 64);  // the speculator owns it
  Speculator speculator_;
};

TEST_F(NgramDriving, ScoresOnlyNodesWhoseParentWasAccepted) {
  EXPECT_EQ(round(1, {2, 9}), 4);
  EXPECT_EQ(after(1).score, 4);
  EXPECT_EQ(after(2).score, 2);
  EXPECT_EQ(after(2).token, 3) << "a wrong entry stays";
  EXPECT_EQ(after(3).score, 3);
  round(3, {4});
  EXPECT_EQ(after(4).score, 3) << "it lies past the stop";
}

TEST_F(NgramDriving, TheFirstMissCountsAndAFailedEntryFallsSilentWithoutPruning) {
  const Tokens context = {4};
  const Query query{0, context, {}};
  const float fresh = drafter_->propose({&query, 1})[0][0].prior;
  round(4, {9});
  EXPECT_LT(drafter_->propose({&query, 1})[0][0].prior, fresh);
  for (int i = 0; i < 3; ++i) round(4, {9});
  EXPECT_EQ(after(4).score, -1);
  EXPECT_EQ(drafter_->table().used(), 4);

  EXPECT_EQ(round(4, {5}), 0) << "silent";
  EXPECT_EQ(after(4).score, 0) << "but it recovers";
  round(4, {9});
  round(4, {9});
  EXPECT_EQ(after(4).token, 9) << "the newest token replaces a silent entry";
}

TEST_F(NgramDriving, PromptTextDoesNotReviveAFailedEntry) {
  for (int i = 0; i < 4; ++i) round(4, {9});
  speculator_.begin(0, {Tokens{4, 5}, 0});
  EXPECT_EQ(after(4).score, -1);
  speculator_.begin(0, {Tokens{1, 7, 8}, 2});
  EXPECT_EQ(after(1).token, 2) << "only windows that are new to the conversation are added";
  EXPECT_EQ(after(7).token, 8);
}

TEST_F(NgramDriving, PrunesBeforeAPromptThatNeedsTheSpaceAndNeverResets) {
  for (int i = 0; i < 4; ++i) round(4, {9});
  Tokens prompt;
  for (Token token = 20; token < 50; ++token) prompt.push_back(token);
  speculator_.begin(1, {prompt, 0});
  EXPECT_EQ(after(4).token, NgramTable::kEmpty);
  EXPECT_EQ(after(1).token, 2);
  EXPECT_EQ(after(20).token, 21);
}

}  // namespace
}  // namespace hunch
