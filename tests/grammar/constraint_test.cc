#include <cmath>

#include "base/utf8.h"
#include "grammar/parser.h"
#include "grammar/walks.h"

namespace hunch::grammar {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::shared_ptr<const Constraint> start(std::string_view gbnf, const std::map<Token, std::string>& markers = {}) {
  return test_index().start(Grammar::from_gbnf(gbnf), markers);
}

void expect_agreement(const Constraint& place) {
  std::vector<Token> possible;
  const std::string forced = place.forced();
  for (Token token = 0; token < test_pieces().size(); ++token) {
    if (!place.after(token)) continue;
    possible.push_back(token);
    const std::string& piece = test_pieces()[token];
    EXPECT_TRUE(piece.starts_with(forced) || (token != kEnd && forced.starts_with(piece))) << forced << ", " << piece;
  }
  EXPECT_EQ(allowed_tokens(place), possible);
}

TEST(Constraint, MaskAfterAndForcedAgreeOnRandomWalks) {
  const Grammar grammars[] = {
      Grammar::from_gbnf(R"(root ::= ("東京" | [é-ü] | "ab"+){2,4} [^a]?)"),
      Grammar::from_gbnf(R"(root ::= root root | "a" | "{" root "}")"),
      Grammar::from_json_schema("{}"),
      Grammar::from_json_schema(R"({"properties": {"ab": {"maxLength": 40}, "aab": {"minimum": 0.5}}})"),
      Grammar::through("\"}"),
  };
  std::mt19937 random(1);
  for (const Grammar& grammar : grammars) {
    int finished = 0;
    for (int walk = 0; walk < 12; ++walk) {
      const std::optional<std::string> text = random_reply(test_index().start(grammar), random, expect_agreement);
      if (!text) continue;
      ++finished;
      EXPECT_TRUE(grammar.matches(*text)) << *text;
      EXPECT_EQ(utf8::repair(*text), *text);
    }
    EXPECT_GT(finished, 3);
  }
}

// Places far from a bound share their masks.
TEST(Constraint, MasksAreExactAtEveryCount) {
  for (const char* schema : {R"({"minLength": 50, "maxLength": 120})", R"({"pattern": "^a*bbb$", "maxLength": 123})"}) {
    auto place = test_index().start(Grammar::from_json_schema(schema))->after('"');
    int length = -1;
    for (; place; place = place->after('a'), ++length) expect_agreement(*place);
    EXPECT_EQ(length, 120);
  }
}

TEST(Constraint, ForbidsPaddingAndKeepsAllowedLogits) {
  const auto place = start("root ::= .*");
  for (const size_t size : {size_t{100}, test_pieces().size() + 1, test_pieces().size() + 200}) {
    std::vector<float> logits(size, 2.5f);
    place->mask(logits);
    for (Token token = 0; token < size; ++token) ASSERT_EQ(logits[token], place->after(token) ? 2.5f : -INFINITY);
  }
  EXPECT_FALSE(place->after(-1));
  EXPECT_FALSE(place->after(test_pieces().size()));
  EXPECT_FALSE(place->after(kControl));
}

TEST(Constraint, EndsOnlyWhereTheTextIsComplete) {
  const auto place = start(R"(root ::= "é" "x"?)");
  EXPECT_FALSE(place->after(kEnd));
  EXPECT_THAT(allowed_tokens(*place->after(0xc3)), ElementsAre(0xa9));
  EXPECT_THAT(allowed_tokens(*after_text(place, "é")), ElementsAre('x', kEnd));
  const auto ended = after_text(place, "é")->after(kEnd);
  EXPECT_THAT(allowed_tokens(*ended), ElementsAre(kEnd));
  EXPECT_FALSE(ended->after('x'));
}

TEST(Constraint, ReadsMarkersAsTheirText) {
  const auto place = start(R"(root ::= "<call>" "x" "<end>")", {{kControl, "<call>"}, {kEnd, "<end>"}});
  EXPECT_THAT(allowed_tokens(*place), ElementsAre('<', kControl));
  EXPECT_THAT(allowed_tokens(*place->after(kControl)), ElementsAre('x'));
  EXPECT_THAT(allowed_tokens(*place->after(kControl)->after('x')), ElementsAre('<', kEnd));
}

TEST(Constraint, TellsTheForcedBytes) {
  const auto place = start(R"(root ::= "name: " ("Alice" | "Alan") "!" "?"?)");
  EXPECT_EQ(place->forced(), "name: Al");
  EXPECT_EQ(after_text(place, "name: Al")->forced(), "");
  EXPECT_EQ(after_text(place, "name: Ali")->forced(), "ce!");
  EXPECT_EQ(start(R"(root ::= "a"{1000000})")->forced(), repeated("a", 256));
}

TEST(Constraint, DeepAndAmbiguousNestingStaysCheap) {
  const auto arrays = test_index().start(Grammar::from_json_schema("{}"));
  const auto deep = after_text(arrays, repeated("[", 30'000));  // more states than the cache holds
  expect_agreement(*deep);
  EXPECT_TRUE(after_text(deep, repeated("]", 30'000))->after(kEnd));
  expect_agreement(*arrays);

  // With one stack for each reading, there would be 4^200 of them.
  const Grammar sums = Grammar::from_gbnf(R"x(root ::= term "+" root | term
      term ::= atom "*" term | atom
      atom ::= "(" root ")" | "1")x");
  EXPECT_TRUE(sums.matches(repeated("(", 200) + "1" + repeated(")*1+1", 200)));

  const auto words = start(R"(root ::= ([a-z]+ " "?){1,5000})");
  expect_agreement(*after_text(words, repeated("any of these may be cut ", 200)));
}

TEST(Constraint, AGuessPastTheLimitThrowsOnlyWhenItIsMasked) {
  const auto place = start("root ::= \"b\" | many\nmany ::= \"a\"" + repeated(" | many many", 300));
  const Token thirty_letters = test_pieces().size() - 1;
  for (int attempt = 0; attempt < 2; ++attempt) {  // what the first one cached changes nothing
    const auto guess = place->after(thirty_letters);
    ASSERT_TRUE(guess);
    EXPECT_THAT(error_of([&] { allowed_tokens(*guess); }), HasSubstr("too ambiguous"));
    EXPECT_FALSE(guess->after('a'));
    EXPECT_THAT(allowed_tokens(*place->after('b')), ElementsAre(kEnd));
  }
}

TEST(Parser, ForgettingChangesNoAnswer) {
  const Grammar grammar = Grammar::from_json_schema("{}");
  Parser roomy(grammar), cramped(grammar, 0);
  Parser::State in_roomy = roomy.start(), in_cramped = cramped.start();
  for (const char byte : std::string_view(R"({"a": [1.5, {"é": [[], "\u00e9"]}, null], "b": {"c": true}})")) {
    cramped.pin(in_cramped);
    cramped.begin_task();
    cramped.unpin(in_cramped);
    for (int next = 0; next < 256; ++next)
      ASSERT_EQ(cramped.step(in_cramped, next) == Parser::kRejected, roomy.step(in_roomy, next) == Parser::kRejected);
    in_roomy = roomy.step(in_roomy, byte);
    in_cramped = cramped.step(in_cramped, byte);
  }
  EXPECT_TRUE(cramped.complete(in_cramped));
  EXPECT_GT(cramped.generation(), 20);
}

}  // namespace
}  // namespace hunch::grammar
