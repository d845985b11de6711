#include <array>
#include <set>

#include "grammar/walks.h"

namespace hunch::grammar {
namespace {

using testing::HasSubstr;

TEST(Gbnf, ReadsTheNotation) {
  const struct {
    const char* source;
    Texts matching, others;
  } cases[] = {
      {R"(root ::= "a" | "b" "c" |)", {"a", "bc", ""}, {"b", "abc"}},
      {R"(root ::= "\x41\u00e9\U0001F600\n\r\t\\\"\[\]")", {"Aé😀\n\r\t\\\"[]"}, {"A"}},
      {R"(root ::= [a-cぁ-ゟ\]-]+)", {"ab", "ひ]-"}, {"", "d", "カ"}},
      {R"(root ::= [^\n"] .)", {"a\n", "😀é"}, {"\"a", "a", "abc"}},
      {"root ::= .*",
       {"", "\x7f\u0080\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff"},
       {"\xc3", "\xa9", "\xc0\x80", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}},
      {R"(root ::= "ab"{2} "c"{1, 2} "d"{2,} "e"{,1} "f"{0})",
       {"ababcdd", "ababccddde"},
       {"abcdd", "ababcccdd", "ababcd", "ababcddee", "ababcddf"}},
      {R"(root ::= ("a"?){2,1000000000} "b")", {"b", "aaab"}, {"a"}},
      {"# list\r\nroot ::= ( # items\n  an-item_1\n)+ |\n \"#\"\n\nan-item_1 ::=\n \"x\" # end", {"xx", "#"}, {""}},
      {R"x(root ::= root "+" term | term  term ::= [0-9] | "(" root ")")x", {"1+2+(3+4)"}, {"1+", "(1"}},
      {R"(root ::= "a" | "b" endless  endless ::= "c" endless)", {"a"}, {"b", "bc"}},
  };
  for (const auto& [source, matching, others] : cases) {
    SCOPED_TRACE(source);
    expect_language(Grammar::from_gbnf(source), matching, others);
  }
}

TEST(Gbnf, NamesWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "no rule named 'root'"},
      {"root ::= \"é\"\n  \"é\" other", "line 2, column 7: the rule 'other' is not defined"},
      {"root ::= \"a\"\nroot ::= \"b\"", "'root' is defined twice"},
      {"root = \"a\"", "expected '::='"},
      {"root ::= \"a", "ends too early"},
      {"root ::= (\"a\"", "expected ')'"},
      {"root ::= <think>", "token references"},
      {"root ::= !<[100]>", "token references"},
      {R"(root ::= "\q")", "unknown escape"},
      {R"(root ::= "\x4")", "2 hexadecimal digits"},
      {R"(root ::= "\ud800")", "surrogate"},
      {R"(root ::= "\U00110000")", "past the end of Unicode"},
      {"root ::= \"\xff\"", "invalid UTF-8"},
      {"root ::= [z-a]", "runs backwards"},
      {"root ::= .{3,2}", "above the greatest"},
      {"root ::= .{99999999999}", "a count must be below"},
      {"root ::= *", "expected a literal"},
      {"root ::= root \"a\"", "matches no text"},
      {"root ::= ." + repeated("?", 100'000), "in a row"},
      {"root ::= " + repeated("(", 100'000), "nested more than 128 deep"},
      {"root ::= " + repeated("|", 300'000), "more than 200000 parts"},
      {"root ::= " + repeated(".", 50'000), "1000000 nodes"},
      {repeated(" ", 1'100'000), "1048576 bytes"},
  };
  for (const auto& entry : cases)
    EXPECT_THAT(error_of([&] { Grammar::from_gbnf(entry.first); }), HasSubstr(entry.second));
}

TEST(Gbnf, ImportsGrammarsAndQuotesLiterals) {
  const Grammar::Imports imports{{"thought", Grammar::through("</t>")},
                                 {"digits", Grammar::from_json_schema(R"({"type": "integer"})")}};
  expect_language(Grammar::from_gbnf(R"(root ::= thought digits ("," digits){1,2})", imports), {"a</</t>1,-20"},
                  {"a</t>1", "</t></t>1,2"});
  EXPECT_THAT(error_of([&] { Grammar::from_gbnf("root ::= digits  digits ::= [0-9]", imports); }), HasSubstr("twice"));

  const std::string awkward("\"\\\n\0#é[", 8);
  expect_language(Grammar::from_gbnf("root ::= " + gbnf_literal(awkward)), {awkward}, {""});
}

Texts all_texts(size_t max_length) {
  Texts texts{""};
  for (size_t i = 0; texts[i].size() < max_length; ++i) {
    for (const char letter : {'a', 'b'}) texts.push_back(texts[i] + letter);
  }
  return texts;
}

TEST(Markers, AgreeWithASearch) {
  for (const std::string marker : {"a", "aa", "aba", "aabaa"}) {
    const Grammar without = Grammar::without(marker), through = Grammar::through(marker);
    for (const std::string& text : all_texts(8)) {
      const size_t first = text.find(marker);
      ASSERT_EQ(without.matches(text), first == std::string::npos) << marker << " in " << text;
      ASSERT_EQ(through.matches(text), first != std::string::npos && first + marker.size() == text.size()) << text;
    }
  }
  expect_language(Grammar::without("é"), {"è\n😀"}, {"café", "\xc3"});
}

// A random grammar, with a second opinion on it: the short texts of each rule, grown until they change no more.
class RandomGrammar {
 public:
  static constexpr size_t kMaxLength = 5;
  using Language = std::set<std::string>;

  explicit RandomGrammar(int seed) : seed_(seed) {
    for (std::array<Language, 3> before; !is_settled(before);) before = rules_;
  }

  const std::string& source() const { return source_; }
  const Language& language() const { return rules_[0]; }

 private:
  static constexpr const char* kNames[] = {"root", "x", "y"};

  static Language joined(const Language& heads, const Language& tails) {
    Language all;
    for (const std::string& head : heads) {
      for (const std::string& tail : tails) {
        if (head.size() + tail.size() <= kMaxLength) all.insert(head + tail);
      }
    }
    return all;
  }

  // Writes the same source each time.
  bool is_settled(const std::array<Language, 3>& before) {
    random_.seed(seed_);
    source_.clear();
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      source_ += std::string("\n") + kNames[rule] + " ::= ";
      rules_[rule] = expression(3);
    }
    return rules_ == before;
  }

  Language expression(int depth) {
    const size_t kind = depth == 0 ? random_() % 2 : random_() % 8, pick = random_() % 3;
    if (kind == 0) {
      const char* literal = std::array{"a", "b", ""}[pick];
      source_ += gbnf_literal(literal);
      return {literal};
    }
    if (kind == 1) {
      source_ += kNames[pick];
      return rules_[pick];
    }
    source_ += "(";
    Language first = expression(depth - 1);
    if (kind >= 6) return repetition(first, pick);
    source_ += kind < 4 ? " " : " | ";
    Language second = expression(depth - 1);
    source_ += ")";
    if (kind < 4) return joined(first, second);
    first.merge(second);
    return first;
  }

  Language repetition(const Language& part, size_t min) {
    const bool bounded = random_() % 3 != 0;
    const size_t max = min + (bounded ? random_() % 3 : kMaxLength);
    source_ += "){" + std::to_string(min) + "," + (bounded ? std::to_string(max) : "") + "}";
    Language all, power{""};
    for (size_t count = 0; count <= max; ++count, power = joined(power, part)) {
      if (count >= min) all.insert(power.begin(), power.end());
    }
    return all;
  }

  int seed_;
  std::mt19937 random_;
  std::string source_;
  std::array<Language, 3> rules_;
};

TEST(Gbnf, RandomGrammarsMatchTheirLanguages) {
  int compiled = 0;
  for (int seed = 0; seed < 400; ++seed) {
    const RandomGrammar expected(seed);
    SCOPED_TRACE(expected.source());
    if (expected.language().empty()) continue;
    ++compiled;
    const Grammar grammar = Grammar::from_gbnf(expected.source());
    const auto start = test_index().start(grammar);
    for (const std::string& text : all_texts(RandomGrammar::kMaxLength)) {
      const auto place = after_text(start, text);
      ASSERT_EQ(place && place->after(kEnd), expected.language().contains(text)) << text;
      ASSERT_TRUE(!place || place->after(kEnd) || place->after('a') || place->after('b')) << "stuck after " << text;
    }
  }
  EXPECT_GT(compiled, 250);
}

}  // namespace
}  // namespace hunch::grammar
