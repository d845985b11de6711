// A draft model of another vocabulary, which knows the reply but only in its own tokenizer's cut.

#include "speculate/drafters/byte_drafter.h"

#include <gtest/gtest.h>

#include "engine/scripts.h"

namespace hunch::test {
namespace {

// ASCII, and then these. Texts are cut by the longest match.
TokenTable vocabulary_with(const std::vector<std::string>& longer) {
  auto pieces = std::make_shared<std::vector<std::string>>();
  for (int byte = 0; byte < 128; ++byte) pieces->emplace_back(1, static_cast<char>(byte));
  pieces->insert(pieces->end(), longer.begin(), longer.end());
  pieces->resize(kVocabulary);
  TokenTable table = byte_table();
  table.piece = [pieces](Token token) { return std::string_view((*pieces)[token]); };
  table.encode = [pieces](std::string_view text) {
    Tokens tokens;
    for (; !text.empty(); text.remove_prefix((*pieces)[tokens.back()].size())) {
      const auto match = [&](const std::string& piece) { return text.starts_with(piece) ? piece.size() : 0; };
      tokens.push_back(static_cast<Token>(std::ranges::max_element(*pieces, {}, match) - pieces->begin()));
    }
    return tokens;
  };
  return table;
}

// Loses the thread as soon as it sees another cut than its own.
Script knowing(const TokenTable& table, const std::string& text, Tokens opening) {
  std::ranges::copy(table.encode(text), std::back_inserter(opening));
  return [whole = std::move(opening)](const Tokens& path) {
    const bool follows = path.size() < whole.size() && std::equal(path.begin(), path.end(), whole.begin());
    return favouring(follows ? whole[path.size()] : kEnd);
  };
}

class ByteDrafting : public testing::Test {
 protected:
  static constexpr Token kOpening = 200;

  // Returns the target's passes. The prompt is one token.
  int passes(const std::string& text, const std::vector<std::string>& targets, const std::vector<std::string>& own,
             int draft_passes) {
    const TokenTable target = vocabulary_with(targets);
    const TokenTable draft = vocabulary_with(own);
    const auto transcribe = [&](std::span<const Token> context) {
      ByteDrafter::Transcript transcript{{kOpening}};
      for (const Token token : context.subspan(1)) transcript.text += target.piece(token);
      return transcript;
    };
    auto drafter = std::make_unique<ByteDrafter>(
        scripted_model(std::make_unique<ScriptedStage>(knowing(draft, text, {kOpening}))),
        ModelDrafter::Config{kVocabulary, 8192, 0.1}, ByteDrafter::Vocabularies{target, draft, transcribe});
    Scheduler scheduler(scripted_model(std::make_unique<ScriptedStage>(knowing(target, text, {'?'}))), target,
                        Speculator({}, std::move(drafter), {.nodes = 12, .passes = draft_passes}), {.context = 1024});
    const Reply reply = generate(scheduler, greedy({'?'}));
    EXPECT_EQ(reply.text, text);
    return reply.timings.passes;
  }
};

TEST_F(ByteDrafting, SeveralOfItsTokensSpellOneOfTheTargets) {
  EXPECT_EQ(passes("x 123456 photosynthesis.", {"12", "123", "45", "456", " photo", " photosynthesis"},
                   {" photo", "synthesis"}, 12),
            2);
}

TEST_F(ByteDrafting, OneOfItsTokensSpellsSeveralOfTheTargetsWithoutAFurtherPass) {
  // The draft model has tokens for the word's beginnings too, as real vocabularies do. If it spelled them letter by
  // letter, their probability would be unknown without a pass.
  EXPECT_EQ(passes("x wonderfully", {" wonder", "ful", "ly"}, {" wonder", " wonderful", " wonderfully"}, 1), 2);
}

TEST_F(ByteDrafting, ATextMayEndInsideOneOfItsTokens) {
  // The first token leaves the draft model within its line end and indentation.
  EXPECT_EQ(passes("):\n    return x", {"):\n", "   ", " return", " x"}, {"):", "\n   ", " return", " x"}, 3), 2);
}

TEST_F(ByteDrafting, AnyTwoVocabulariesFollowEachOther) {
  int tokens = 0;
  int all_passes = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const auto letters = [&](int count) {
      std::string made;
      while (count-- > 0) made += static_cast<char>('a' + random.below(3));
      return made;
    };
    std::string text = "x";
    for (int word = 0; word < 30; ++word) text += " " + letters(random.between(1, 5));
    std::array<std::vector<std::string>, 2> vocabularies;
    for (auto& pieces : vocabularies) {
      for (int i = 0; i < 25; ++i) pieces.push_back((random.one_in(2) ? " " : "") + letters(random.between(1, 4)));
    }
    tokens += static_cast<int>(vocabulary_with(vocabularies[0]).encode(text).size());
    all_passes += passes(text, vocabularies[0], vocabularies[1], 5);
  }
  EXPECT_GT(tokens, 4 * all_passes);
}

}  // namespace
}  // namespace hunch::test
