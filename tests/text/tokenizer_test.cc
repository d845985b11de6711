#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <random>
#include <sstream>

#include "base/file.h"
#include "base/utf8.h"
#include "gguf/reader.h"
#include "support/files.h"
#include "text/tiny_vocabulary.h"
#include "text/tokenizer/merger.h"
#include "text/tokenizer/pretokenizer.h"

namespace hunch::text {
namespace {

using test::FailsWith;
using test::Strings;
using test::tiny_vocabulary;
using testing::ElementsAre;
using testing::HasSubstr;
using enum TokenType;

std::string spell(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options = {}) {
  return test::spelled(tokenizer, tokenizer.encode(text, options));
}

std::string round_trip(const Tokenizer& tokenizer, std::string_view text) {
  std::string result;
  for (const Token token : tokenizer.encode(text, {.add_special = false})) result += tokenizer.piece(token);
  return result;
}

// The words with a bar between them.
std::string words(std::string_view pre, std::string_view text) {
  std::string result;
  Pretokenizer::named(pre).split(decode_chars(text), [&](Chars word) {
    if (!result.empty()) result += '|';
    for (const Char c : word) utf8::append(result, c.code_point);
  });
  return result;
}

TEST(Unicode, ClassesAreThoseOfVersion15_1) {
  using enum CharClass;
  const std::pair<char32_t, CharClass> cases[] = {
      {0, none},          {'a', letter},     {'_', punctuation}, {'~', symbol},        {0x1c, none},
      {0x85, whitespace}, {0xb2, digit},     {0x301, mark},      {0x3000, whitespace}, {0x1f600, symbol},
      {0x10ffff, none},   {0x2ebf0, letter},  // new in 15.1
      {0x1c89, none},                         // a letter since 16.0
  };
  for (const auto& [code_point, kind] : cases) EXPECT_EQ(classify(code_point), kind) << static_cast<int>(code_point);
}

TEST(Pretokenizer, Gpt2Shape) {
  EXPECT_EQ(words("gpt-2", "I've  2024 cats?! IT'S\n\nok  "), "I|'ve| | 2024| cats|?!| IT|'|S|\n|\n|ok|  ");
  EXPECT_EQ(words("gpt-2", "e\u0301 水\u00a0x'"), "e|\u0301| 水|\u00a0|x|'");
}

TEST(Pretokenizer, SmolLmCutsDigitsBeforeAnythingElse) {
  EXPECT_EQ(words("smollm", "in  2024 a²"), "in|  |2|0|2|4| a|²");
}

TEST(Pretokenizer, Llama3Shape) {
  EXPECT_EQ(words("llama-bpe", "IT'Sa (word 12345 ...\r\n \n  x\ty"), "IT|'S|a| (|word| |123|45| ...\r\n| \n| | x|\ty");
  EXPECT_EQ(words("qwen2", "a123\nb"), "a|1|2|3|\n|b");
}

TEST(Pretokenizer, CasedWordsKnowOnlyAsciiCase) {
  EXPECT_EQ(words("tekken", "HTTPServerName ÉCOLE don't 12./\n/"), "HTTPServer|Name| É|COLE| don|'t| |1|2|./\n/");
  EXPECT_EQ(words("gpt-4o", "DON'T 1234"), "DON'T| |123|4");
}

TEST(Pretokenizer, MarksBelongToCasedWords) {
  for (const char* pre : {"tekken", "pixtral", "gpt-4o"}) {
    EXPECT_EQ(words(pre, "भारत की தமிழ் বাংলা น้ำ"), "भारत| की| தமிழ்| বাংলা| น้ำ") << pre;
    EXPECT_EQ(words(pre, "\u0301ABC"), "\u0301|ABC") << "a mark that could lead a word is first tried as one";
  }
}

TEST(Pretokenizer, MarksJoinWordsInQwen35AndDeepSeek) {
  EXPECT_EQ(words("qwen35", "e\u0301!\u0301"), "e\u0301|!\u0301");
  EXPECT_EQ(words("deepseek-v3", "a.b 1234水の~ e\u0301"), "a|.b| |123|4|水の|~| e\u0301");
}

TEST(Pretokenizer, KimiKeepsHanApart) {
  EXPECT_EQ(words("kimi-k2", "getName's 水のみず 1234"), "getName's| |水|のみず| |123|4");
}

TEST(Pretokenizer, SomeCountDigitsFromTheRight) {
  EXPECT_EQ(words("tiny_aya", "a 1234567 12"), "a| |1|234|567| |12");
  EXPECT_EQ(words("afmoe", "1234567x"), "1|234|567|x");
  EXPECT_EQ(words("superbpe", "a b 1234567 ²123²12"), "a b |1|234|567| |²|123²12");
}

TEST(Pretokenizer, SomeJoinWordsOrCutWhitespace) {
  EXPECT_EQ(words("exaone-moe", "a b  c, d.\n\n"), "a b| | c|,| d|.\n|\n");
  EXPECT_EQ(words("zonos3", "a, b  c ...\n1234"), "a, b| | c| ...\n|123|4");
  EXPECT_EQ(words("jais-2", std::string(520, ' ') + "a"), std::string(512, ' ') + "|    |  | | a");
  EXPECT_EQ(words("chameleon", "aIMGIMGABZb IMGIMGABCDEZb       !!"), "a|IMGIMGABZ|b| IMGIMGABCDEZb|    |  | |!|!");
}

// Work that grows with the square of these lengths would not end.
TEST(Pretokenizer, TakesEnormousRuns) {
  for (const char* pre : {"afmoe", "chameleon", "exaone-moe", "jais-2", "kimi-k2", "superbpe", "youtu", "zonos3"}) {
    for (const std::string_view unit : {"1", " ", "a ", "Q"}) {
      const std::vector<Char> once = decode_chars(unit);
      std::vector<Char> chars(200'001);
      for (size_t i = 0; i < chars.size(); ++i) chars[i] = once[i % once.size()];
      size_t covered = 0;
      Pretokenizer::named(pre).split(chars, [&](Chars word) { covered += word.size(); });
      EXPECT_EQ(covered, chars.size()) << pre;
    }
  }
}

TEST(Merger, EqualsTheQuadraticDefinition) {
  constexpr int kSymbols = 5;
  std::mt19937 random(1);
  const auto symbol = [&] { return static_cast<Symbol>(random() % kSymbols); };
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<std::array<Symbol, 3>> merges(12);  // left, right and joined, by rank
    for (auto& merge : merges) std::generate(merge.begin(), merge.end(), symbol);
    std::vector<Symbol> word(random() % 40);
    std::generate(word.begin(), word.end(), symbol);

    std::vector<Symbol> expected = word;
    for (size_t rank = 0; rank < merges.size();) {
      const auto found = std::search(expected.begin(), expected.end(), &merges[rank][0], &merges[rank][2]);
      if (found == expected.end()) {
        ++rank;
      } else {
        *expected.erase(found) = merges[rank][2];
        rank = 0;
      }
    }
    Merger().merge(word, [&](int left, int right, int /*end*/) {
      for (uint32_t rank = 0; rank < merges.size(); ++rank) {
        if (merges[rank][0] == word[left] && merges[rank][1] == word[right]) return Join{rank, merges[rank][2]};
      }
      return Join();
    });
    std::erase(word, Merger::kAbsorbed);
    ASSERT_EQ(word, expected) << "trial " << trial;
  }
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer(tiny_vocabulary("gpt-2", {"b c", "a b", "a a", "Ġ bc"}));
  EXPECT_EQ(spell(tokenizer, "abc aaa bc"), "a bc Ġ aa a Ġbc");
  EXPECT_EQ(spell(tokenizer, ""), "");
}

TEST(Tokenizer, OnlyLlama3TakesWholeWordsFirst) {
  EXPECT_EQ(spell(Tokenizer(tiny_vocabulary("llama-bpe", {}, {{"abc", normal}})), "abc", {.add_special = false}),
            "abc");
  EXPECT_EQ(spell(Tokenizer(tiny_vocabulary("qwen2", {}, {{"abc", normal}})), "abc"), "a b c");
}

TEST(Tokenizer, APieceThatIsNoTokenFallsBackToItsBytes) {
  gguf::Metadata metadata = tiny_vocabulary("gpt-2");
  metadata.set_strings("tokenizer.ggml.tokens", {"a", "b", "c", "abc", "bc"});
  metadata.set_strings("tokenizer.ggml.merges", {"a b", "unpaired", "b c", "ab c"});
  const Tokenizer tokenizer(metadata);
  EXPECT_EQ(spell(tokenizer, "abc"), "abc");
  EXPECT_EQ(spell(tokenizer, "ab?c"), "a b c");
}

TEST(Tokenizer, AddsBosAndEosAsTheFileSays) {
  gguf::Metadata metadata = tiny_vocabulary("llama-bpe", {}, {{"<b>", control}, {"<e>", control}});
  metadata.set_u32("tokenizer.ggml.bos_token_id", 256);
  metadata.set_u32("tokenizer.ggml.eos_token_id", 257);
  EXPECT_EQ(spell(Tokenizer(metadata), "<b>x"), "<b> <b> x");
  EXPECT_EQ(spell(Tokenizer(metadata), "x", {.add_special = false}), "x");
  metadata.set_flag("tokenizer.ggml.add_bos_token", false);
  metadata.set_flag("tokenizer.ggml.add_eos_token", true);
  EXPECT_EQ(spell(Tokenizer(metadata), "x"), "x <e>");
}

TEST(Tokenizer, TheLongestSpecialWinsAnywhere) {
  const Tokenizer tokenizer(tiny_vocabulary("gpt-2", {}, {{"ab", control}, {"bcd", control}}));
  EXPECT_EQ(spell(tokenizer, "abcdabab"), "a bcd ab ab");
}

TEST(Tokenizer, UserDefinedTokensCutEvenWithoutParseSpecial) {
  const Tokenizer tokenizer(tiny_vocabulary("gpt-2", {}, {{"<c>", control}, {"<u>", user_defined}}));
  EXPECT_EQ(spell(tokenizer, "<c><u>"), "<c> <u>");
  EXPECT_EQ(spell(tokenizer, "<c><u>", {.parse_special = false}), "< c > <u>");
}

TEST(Tokenizer, AVetoedMatchDoesNotHideAnOverlappingOne) {
  const Tokenizer tokenizer(tiny_vocabulary("gpt-2", {}, {{"aa", control}}));
  EXPECT_EQ(test::spelled(tokenizer, tokenizer.encode("aaa", {}, [](Token, size_t offset) { return offset == 0; })),
            "a aa");
}

TEST(Tokenizer, PiecesFollowTheTokenType) {
  const Tokenizer tokenizer(tiny_vocabulary(
      "gpt-2", {},
      {{"ĠÃ©水", normal}, {"Ġu", user_defined}, {"<0x0A>", byte}, {"<c>", control}, {"<x>", unused}, {"", unknown}}));
  Strings pieces;
  for (Token token = 256; token < tokenizer.size(); ++token) pieces.emplace_back(tokenizer.piece(token));
  EXPECT_EQ(pieces, (Strings{" é水", "Ġu", "\n", "", "", ""}));
  EXPECT_EQ(tokenizer.text(261), "[EMPTY_261]");
}

std::string stop_set(const Tokenizer& tokenizer) {
  std::vector<Token> stops;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) stops.push_back(token);
  }
  return test::spelled(tokenizer, stops);
}

Tokenizer with_markers(const Strings& markers) {
  std::vector<std::pair<std::string, TokenType>> extra = {{"<e>", control}};
  for (const std::string& marker : markers) extra.emplace_back(marker, normal);
  gguf::Metadata metadata = tiny_vocabulary("smollm", {}, extra);
  metadata.set_u32("tokenizer.ggml.eos_token_id", 256);
  metadata.set_u32("tokenizer.ggml.eom_token_id", 9999);  // out of range, so ignored
  return Tokenizer(metadata);
}

TEST(Tokenizer, KnownSpellingsEndGenerationAndBecomeControl) {
  const Tokenizer tokenizer =
      with_markers({"<|im_end|>", "<|endoftext|>", "<reponame>", "<fim_prefix>", "</s>", "<p>"});
  EXPECT_EQ(stop_set(tokenizer), "<e> <|im_end|> <|endoftext|> <reponame> </s>");
  EXPECT_EQ(round_trip(tokenizer, "<|im_end|><|endoftext|><reponame><fim_prefix></s><p>"), "<p>");
}

TEST(Tokenizer, SomeFamiliesReleaseAStop) {
  const Tokenizer gpt_oss = with_markers({"<|end|>", "<|call|>", "<|return|>", "<|start|>"});
  EXPECT_EQ(stop_set(gpt_oss), "<e> <|call|> <|return|>");
  EXPECT_EQ(spell(gpt_oss, "<|end|><|start|>", {.parse_special = false}), "<|end|> <|start|>");
  EXPECT_EQ(stop_set(with_markers({"<|tool_response>", "</s>"})), "<e> <|tool_response>");
}

TEST(Tokenizer, BrokenUtf8BecomesReplacementCharacters) {
  const Tokenizer tokenizer(tiny_vocabulary("gpt-2"));
  EXPECT_EQ(round_trip(tokenizer, "\xff-\xe6\xb0-\xf7\xbf\xbf\xbf-\xc3"),
            "\ufffd-\ufffd\ufffd-\ufffd\ufffd\ufffd\ufffd-\ufffd");
  EXPECT_EQ(round_trip(tokenizer, "\xc1\x81\xed\xa0\x80"),
            "\ufffd\ufffd\xed\xa0\x80");  // an overlong form and a surrogate
}

TEST(Tokenizer, RandomTextSurvivesARoundTrip) {
  const Strings parts = {"a", "b", " ", "\n", "\r", "'", "s", "7", "é", "水", "😀", "\u3000", "<u>", "<", {'\0'}};
  std::mt19937 random(2);
  for (const char* pre : {"gpt-2", "smollm", "llama-bpe", "qwen2"}) {
    const Tokenizer tokenizer(tiny_vocabulary(pre, {"a b", "Ġ Ġ", "Ġ ab", "Ã ©", "' s"}, {{"<u>", user_defined}}));
    for (int trial = 0; trial < 500; ++trial) {
      std::string text;
      for (size_t count = random() % 30; count > 0; --count) text += parts[random() % parts.size()];
      ASSERT_EQ(round_trip(tokenizer, text), text) << pre;
    }
  }
}

// Work that grows with the square of these lengths would not end.
TEST(Tokenizer, TakesOneEnormousWord) {
  for (const char* pre : {"smollm", "qwen2", "tekken", "gpt-4o", "deepseek-v3", "deepseek-llm", "default"}) {
    const Tokenizer tokenizer(tiny_vocabulary(pre, {"q q", "Q Q", "Ġ Ġ", "= =", "æ °"}));
    for (const std::string_view character : {"q", "Q", " ", "=", "水"}) {
      std::string text;
      for (int i = 0; i < 200'000; ++i) text += character;
      EXPECT_EQ(tokenizer.encode(text, {.add_special = false}).size(), character == "水" ? 400'000 : 100'000) << pre;
    }
  }
  const Tokenizer tokenizer(tiny_vocabulary("deepseek-llm", {"Ġ Ġ"}));
  EXPECT_EQ(tokenizer.encode(std::string(200'000, ' ') + "1 ").size(), 100'002);
}

TEST(Tokenizer, WarnsOfAMissingPreTokenizerAndOfIdsOutOfRange) {
  gguf::Metadata metadata = tiny_vocabulary("", {"a !"});
  metadata.erase("tokenizer.ggml.pre");
  metadata.set_u32("tokenizer.ggml.eos_token_id", 999);
  metadata.set_i32s("tokenizer.ggml.suppress_tokens", {-1, 5, 999});
  const Tokenizer tokenizer(metadata);
  EXPECT_THAT(tokenizer.warnings(), ElementsAre(HasSubstr("no pre-tokenizer"), HasSubstr("eos_token_id is 999")));
  EXPECT_EQ(tokenizer.token_for(Role::eos), 11);
  EXPECT_THAT(tokenizer.suppressed(), ElementsAre(5));
  EXPECT_EQ(spell(tokenizer, "a!"), "a !");
}

TEST(Tokenizer, OnlyAWholeTextIsCleanedOfSpaces) {
  const std::string text = "it 's a ' b , ok 'll !";
  for (const auto& [pre, decoded] : {std::pair("gpt-2", "it's a'b, ok 'll!"), std::pair("qwen2", text.c_str())}) {
    const Tokenizer tokenizer(tiny_vocabulary(pre));
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text), true), decoded);
    EXPECT_EQ(round_trip(tokenizer, text), text);
  }
}

TEST(Tokenizer, SomeModelsStripWhitespaceBesideAMarker) {
  gguf::Metadata metadata =
      tiny_vocabulary("gpt-2", {}, {{"<|user|>", control}, {"<s>", control}, {"[MASK]", control}});
  metadata.set_string("general.name", "Phi-3 mini");
  EXPECT_EQ(spell(Tokenizer(metadata), " <|user|>\n a<s> b"), "Ġ <|user|> a <s> Ġ b");
  metadata.set_string("general.name", "modern-bert");
  EXPECT_EQ(spell(Tokenizer(metadata), "a \t[MASK] b"), "a [MASK] Ġ b");
}

TEST(Tokenizer, OverlappingSpecialsOfOneLengthFollowTheUnstableSort) {
  std::vector<std::pair<std::string, TokenType>> specials = {{"ab", control}, {"bc", control}};
  EXPECT_EQ(spell(Tokenizer(tiny_vocabulary("gpt-2", {}, specials)), "abc"), "ab c");
  specials.insert(specials.begin(), {"x0", control});
  while (specials.size() < 17) specials.emplace_back(std::string(2, static_cast<char>('A' + specials.size())), control);
  EXPECT_EQ(spell(Tokenizer(tiny_vocabulary("gpt-2", {}, specials)), "abc"), "a bc");
}

// Three markers, the named bytes, and then `tokens`.
gguf::Metadata character_vocabulary(const std::string& type, const Strings& tokens) {
  Strings texts = {"<unk>", "<s>", "</s>"};
  std::vector<int64_t> types = {2, 3, 3};
  for (int byte = 0; byte < 256; ++byte) texts.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(texts.size(), 6);
  texts.insert(texts.end(), tokens.begin(), tokens.end());
  types.resize(texts.size(), 1);
  gguf::Metadata metadata;
  metadata.set_string("tokenizer.ggml.model", type);
  metadata.set_strings("tokenizer.ggml.tokens", texts);
  metadata.set_i32s("tokenizer.ggml.token_type", types);
  return metadata;
}

TEST(SentencePiece, MergesByScoreAndPutsASpaceAfterEachMarker) {
  gguf::Metadata metadata = character_vocabulary("llama", {"▁", "a", "b", "ab", "▁a", "aa"});
  std::vector<int64_t> scores(259);
  scores.insert(scores.end(), {0, 0, 0, -1, -3, -2});
  metadata.set_i32s("tokenizer.ggml.scores", scores);
  const Tokenizer tokenizer(metadata);
  EXPECT_EQ(spell(tokenizer, "ab aaa</s>a"), "<s> ▁ ab ▁ aa a </s> ▁a");
  EXPECT_EQ(spell(tokenizer,
                  "é\xc3"
                  "ab"),
            "<s> ▁ <0xC3> <0xA9> <0xC3> <0x61> b")
      << "a bad lead byte swallows the a";
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a b"), true), "<s> a b");
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("a b", {.add_special = false}), true), "a b");
  EXPECT_EQ(tokenizer.encode(std::string(200'000, 'a')).size(), 100'002);

  metadata.set_flag("tokenizer.ggml.add_space_prefix", false);
  EXPECT_EQ(spell(Tokenizer(metadata), "a"), "<s> a");
  metadata.set_i32s("tokenizer.ggml.scores", {0});
  EXPECT_THAT([&] { return Tokenizer(metadata); }, FailsWith("1 entries for 265 tokens"));
}

TEST(SentencePiece, MergingDoesNotRebuildARefusedMarker) {
  const Tokenizer tokenizer(character_vocabulary("llama", {"▁", "<", "/", "s", "</", "s>"}));
  EXPECT_EQ(spell(tokenizer, "</s>", {false, false}), "▁ </s>") << "as in llama.cpp";
  EXPECT_EQ(test::spelled(tokenizer, tokenizer.encode("</s></s>", {false}, [](Token, size_t at) { return at == 0; })),
            "▁ < / s <0x3E> </s>");
}

TEST(SentencePiece, NamesAByteThatItCannotSpell) {
  gguf::Metadata metadata;
  metadata.set_string("tokenizer.ggml.model", "llama");
  metadata.set_strings("tokenizer.ggml.tokens", {"▁", "a"});
  EXPECT_THAT([&] { Tokenizer(metadata).encode("ab"); }, FailsWith("byte 0x62"));
}

TEST(Gemma4, MergesCharactersWithinLinesAndAlwaysAddsBos) {
  gguf::Metadata metadata = character_vocabulary("gemma4", {"▁", "a", "\n", "\n\n\n", "a▁", "a\n"});
  metadata.set_strings("tokenizer.ggml.merges", {"a ▁", "a \n"});
  metadata.set_u32("tokenizer.ggml.bos_token_id", 1);
  metadata.set_flag("tokenizer.ggml.add_bos_token", false);
  EXPECT_EQ(spell(Tokenizer(metadata), "a a\n\n\né\n\n"), "<s> a▁ a \n\n\n <0xC3> <0xA9> \n \n");
}

TEST(Tokenizer, NamesWhatIsWrongWithAVocabulary) {
  const gguf::Metadata good = tiny_vocabulary("gpt-2");
  const auto without = [&](std::string_view key) {
    gguf::Metadata metadata;
    for (const auto& [name, value] : good.entries()) {
      if (!name.ends_with(key)) metadata.set(name, value);
    }
    return metadata;
  };
  gguf::Metadata other_type = good;
  other_type.set_string("tokenizer.ggml.model", "rwkv");
  gguf::Metadata few_types = good;
  few_types.set_i32s("tokenizer.ggml.token_type", {1});

  std::vector<std::pair<std::string, TokenType>> nested;
  while (nested.size() < 300) nested.emplace_back(std::string(2 + nested.size(), 'a'), control);

  const std::pair<gguf::Metadata, const char*> cases[] = {
      {tiny_vocabulary("gpt-2", {}, nested), "starts with more than 256 special tokens"},
      {other_type, "tokenizer type 'bert' is not supported"},
      {tiny_vocabulary("gpt-9"), "pre-tokenizer 'gpt-9' is not supported"},
      {tiny_vocabulary("gpt-2", {}, {{std::string(70'000, 'a'), normal}}), "token 256 has more than 65536 bytes"},
      {without(".model"), "has no tokenizer"},
      {without(".tokens"), "tokens is missing"},
      {without(".merges"), "merges is missing"},
      {few_types, "1 entries for 256 tokens"},
      {tiny_vocabulary("gpt-2", {}, {{"a", normal}}), "tokens 97 and 256 have the same text"},
      {tiny_vocabulary("gpt-2", {}, {{"<0xZZ>", byte}}), "'<0xZZ>' is not of the form"},
  };
  for (const auto& bad : cases) EXPECT_THAT([&] { return Tokenizer(bad.first); }, FailsWith(bad.second));
}

class LlamaCppVectors : public testing::TestWithParam<std::string> {};

TEST_P(LlamaCppVectors, GiveTheSameIds) {
  const auto path = test::shared_data("tokenizers/ggml-vocab-" + GetParam() + ".gguf");
  if (!path) GTEST_SKIP() << "llama.cpp's test vocabulary " << GetParam() << " is absent";
  const Tokenizer tokenizer(gguf::Reader(*path).metadata());
  const std::string inputs = read_file(path->string() + ".inp", 1 << 20);
  std::istringstream outputs(read_file(path->string() + ".out", 1 << 20));
  const std::string separator = "\n__ggml_vocab_test__\n";
  size_t begin = 0;
  int count = 0;
  for (std::string expected; std::getline(outputs, expected); ++count) {
    const std::string text = inputs.substr(begin, inputs.find(separator, begin) - begin);
    begin += text.size() + separator.size();
    std::string ids;
    for (const Token token : tokenizer.encode(text, {false, false})) ids += " " + std::to_string(token);
    EXPECT_EQ(ids, expected) << text;
  }
  EXPECT_EQ(count, 46);
}

INSTANTIATE_TEST_SUITE_P(Tokenizer, LlamaCppVectors,
                         testing::Values("gpt-2", "starcoder", "deepseek-coder", "llama-spm", "phi-3"));

TEST(Tokenizer, ControlTokensOfRealVocabulariesGiveLlamaCppsIds) {
  const auto folder = test::shared_data("tokenizers");
  if (!folder) GTEST_SKIP() << "llama.cpp's test vocabularies are absent";
  const auto open = [&](const std::string& name) {
    return Tokenizer(gguf::Reader(*folder / ("ggml-vocab-" + name + ".gguf")).metadata());
  };
  const Tokenizer llama = open("llama-spm"), phi = open("phi-3"), deepseek = open("deepseek-coder");
  EXPECT_THAT(llama.encode("<s>user", {false, true}), ElementsAre(1, 1404));
  EXPECT_THAT(llama.encode("<s>user", {false, false}), ElementsAre(529, 29879, 29958, 1792));
  EXPECT_THAT(phi.encode("<|user|>\n hi", {false, true}), ElementsAre(32010, 7251));
  EXPECT_THAT(phi.encode("a</s>b", {false, false}), ElementsAre(263, 829, 29879, 29958, 29890));
  EXPECT_EQ(phi.token_for(Role::eot), 32007);
  EXPECT_THAT(deepseek.encode("<｜begin▁of▁sentence｜><|User|>", {false, true}), ElementsAre(32013, 32019));
  EXPECT_EQ(deepseek.encode("<｜begin▁of▁sentence｜><|User|>", {false, false}).back(), 32019);
}

}  // namespace
}  // namespace hunch::text
