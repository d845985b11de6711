// What tests/cli/test_tokenize_converted.py cannot compare with tokenizers: vetoes, limits and damaged files.

#include <string>

#include "gguf/tokenizer_keys.h"
#include "support/files.h"
#include "text/tiny_vocabulary.h"

namespace hunch::text {
namespace {

namespace own = gguf::tokenizer_keys;

constexpr int kAddedAndNormalized = own::kFoundAfterNormalizing | own::kSpellingIsNormalized;

// The bytes, and the control token "<c>".
gguf::Metadata converted_vocabulary(const test::Strings& normalizer, int flags) {
  gguf::Metadata metadata = test::tiny_vocabulary("hunch", {}, {{"<c>", TokenType::control}});
  metadata.set_string(own::kMergeOrder, "rank");
  metadata.set_strings(own::kNormalizer, normalizer);
  metadata.set_strings(own::kPreTokenizer, {"qwen2", "bytes"});
  metadata.set_i32s(own::kAddedIds, {256});
  metadata.set_i32s(own::kAddedFlags, {flags});
  return metadata;
}

// As in a chat prompt, a marker counts only if it lies wholly outside the message.
std::string around_message(const Tokenizer& tokenizer, const std::string& message) {
  const std::string before = "<c>", text = before + message + "<c>";
  const auto is_in_message = [&](Token /*token*/, size_t offset) {
    return offset > 0 && offset < before.size() + message.size();
  };
  return test::spelled(tokenizer, tokenizer.encode(text, {}, is_in_message));
}

TEST(ConvertedTokenizer, AMessageCannotSpellAMarkerThroughTheNormalizer) {
  for (const int flags : {0, kAddedAndNormalized}) {
    const Tokenizer tokenizer(converted_vocabulary({"NFKC", "Lowercase"}, flags));
    EXPECT_EQ(around_message(tokenizer, "<c>"), "<c> < c > <c>");
    EXPECT_EQ(around_message(tokenizer, "＜Ｃ＞"), "<c> < c > <c>");
    EXPECT_EQ(around_message(tokenizer, "ＡＡＡＡ<C>"), "<c> a a a a < c > <c>") << "which shrinks the text";
    EXPECT_EQ(around_message(tokenizer, "⑽<c>"), "<c> ( 1 0 ) < c > <c>") << "which grows it";
    EXPECT_EQ(around_message(tokenizer, "e\u0301"), "<c> Ã © <c>");
  }
}

// Work that grows with the square of these lengths would not end.
TEST(ConvertedTokenizer, TakesEnormousRunsOfMarksAndOfWhitespace) {
  const Tokenizer tokenizer(converted_vocabulary({"NFC"}, own::kStripsLeft | own::kStripsRight));
  std::string marks;
  for (int i = 0; i < 150'000; ++i) marks += "\u0301\u0323";
  EXPECT_EQ(tokenizer.encode(marks).size(), marks.size());
  EXPECT_THAT(tokenizer.encode(std::string(200'000, ' ') + "<c>\u3000"), testing::ElementsAre(256));
}

// utf8proc would drop the vowel U+11A7 after a syllable, so it must never see it. The results are tokenizers'.
TEST(ConvertedTokenizer, ComposingKeepsTheVowelBeforeHangulsFinalConsonants) {
  for (const char* form : {"NFC", "NFKC"}) {
    const Tokenizer tokenizer(converted_vocabulary({form}, 0));
    const auto normalized = [&](std::string_view text) { return tokenizer.decode(tokenizer.encode(text), false); };
    EXPECT_EQ(normalized("\uac00\u11a7"), "\uac00\u11a7");
    EXPECT_EQ(normalized("\u1100\u1161\u11a7\u1100\u1161\u11a7"), "\uac00\u11a7\uac00\u11a7");
    EXPECT_EQ(normalized("\uac00\u11a7\u11a8"), "\uac00\u11a7\u11a8");
    EXPECT_EQ(normalized("\u11a7\uac00\u11a8"), "\u11a7\uac01");
  }
}

TEST(ConvertedTokenizer, BrokenUtf8BecomesReplacementCharacters) {
  const Tokenizer tokenizer(converted_vocabulary({"NFKC", "Lowercase", "StripLeft", "StripRight"}, own::kSingleWord));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("\x80\xcc<c>\xe6\xb0"), false), "\ufffd\ufffd\ufffd\ufffd");
}

TEST(ConvertedTokenizer, BoundsWhatANormalizerAdds) {
  const Tokenizer tokenizer(converted_vocabulary({"Replace", "a", std::string(100, 'b')}, 0));
  EXPECT_THAT([&] { tokenizer.encode(std::string(1000, 'a')); }, test::FailsWith("makes the text longer than"));
}

TEST(ConvertedTokenizer, ATokenThatOnlyLooksLikeAMarkerHasOnePortablePiece) {
  gguf::Metadata metadata = test::tiny_vocabulary("qwen2", {}, {{"</s>", TokenType::normal}});
  const Tokenizer from_llama_cpp(metadata);
  metadata.set_string(own::kMergeOrder, "rank");
  const Tokenizer converted(metadata);
  EXPECT_EQ(converted.piece(256), "</s>");
  EXPECT_FALSE(converted.ends_generation(256));
  EXPECT_EQ(converted.portable_piece(256), from_llama_cpp.portable_piece(256));
}

TEST(ConvertedTokenizer, NamesWhatIsWrongWithItsKeys) {
  const auto expect_refusal = [](const auto& change, const char* cause) {
    gguf::Metadata metadata = converted_vocabulary({}, 0);
    change(metadata);
    EXPECT_THAT([&] { return Tokenizer(metadata); }, test::FailsWith(cause));
  };
  expect_refusal([](auto& keys) { keys.set_string(own::kMergeOrder, "luck"); }, "'luck'");
  expect_refusal([](auto& keys) { keys.set_strings(own::kNormalizer, {"NFX"}); }, "'NFX'");
  expect_refusal([](auto& keys) { keys.set_strings(own::kNormalizer, {"Replace", "a"}); }, "lacks an argument");
  expect_refusal([](auto& keys) { keys.set_strings(own::kPreTokenizer, {"gpt-9"}); }, "'gpt-9'");
  expect_refusal([](auto& keys) { keys.set_i32s(own::kAddedIds, {257}); }, "outside the vocabulary");
  expect_refusal([](auto& keys) { keys.set_i32s(own::kAddedFlags, {0, 0}); }, "differ in length");
  expect_refusal([](auto& keys) { keys.set_u32(own::kUnknownId, 257); }, "unk_id");
}

}  // namespace
}  // namespace hunch::text
