#include <array>
#include <cmath>

#include "hub/tiny_sentencepiece.h"
#include "hub/tokenizer_fixture.h"

namespace hunch::test {
namespace {

using testing::ElementsAre;

class SentencePieceFile : public TokenizerFixture {
 protected:
  SentencePieceFile() { files["tokenizer.model"] = model.bytes(); }

  TinySentencePiece model;
};

TEST_F(SentencePieceFile, GivesPiecesScoresAndRoles) {
  const gguf::Metadata keys = read();
  EXPECT_EQ(keys.string("tokenizer.ggml.model"), "llama");
  EXPECT_THAT(*keys.strings("tokenizer.ggml.tokens"),
              ElementsAre("<unk>", "<s>", "</s>", "<0x0A>", "▁▁", "▁a", "▁", "a"));
  EXPECT_THAT(*keys.integers("tokenizer.ggml.token_type"), ElementsAre(2, 3, 3, 6, 1, 1, 1, 1));
  EXPECT_THAT(*keys.reals("tokenizer.ggml.scores"), ElementsAre(0, 0, 0, 0, 0, -1.5, -2, -3));
  EXPECT_EQ(keys.integer("tokenizer.ggml.unknown_token_id"), 0);
  EXPECT_EQ(keys.integer("tokenizer.ggml.bos_token_id"), 1);
  EXPECT_EQ(keys.integer("tokenizer.ggml.eos_token_id"), 2);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_bos_token"), true);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_space_prefix"), true);
}

TEST_F(SentencePieceFile, HonoursItsOwnSettingsAndSkipsUnknownFields) {
  model.normalizer += integer_field(3, 0);
  model.trainer += integer_field(41, -1) + integer_field(42, 1) + varint(200 << 3 | 1) + "12345678";
  files["tokenizer.model"] = model.bytes() + bytes_field(4, "self test");
  const gguf::Metadata keys = read();
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_space_prefix"), false);
  EXPECT_EQ(keys.strings("tokenizer.ggml.tokens")->at(4), "  ");
  EXPECT_EQ(keys.integers("tokenizer.ggml.token_type")->at(4), 4);
  EXPECT_EQ(keys.integer("tokenizer.ggml.bos_token_id"), std::nullopt);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_bos_token"), false);
  EXPECT_EQ(keys.integer("tokenizer.ggml.eos_token_id"), 1);
}

TEST_F(SentencePieceFile, TakesAddedTokensFromEveryFile) {
  files["config.json"] = R"({"text_config": {"vocab_size": 13}})";
  files["added_tokens.json"] = R"({"<s>": 1, "<a>": 8, "<b>": 9, "<image>": 13})";
  tokenizer = {{"model", R"({"byte_fallback": true})"},
               {"added_tokens", R"([{"id": 10, "content": "<unused0>"}, {"id": 4, "content": "▁▁"}])"}};
  files["tokenizer_config.json"] = R"({"eos_token": "<b>", "add_bos_token": false, "add_prefix_space": false,
      "added_tokens_decoder": {"9": {"content": "<b>", "special": true}, "12": {"content": "<|c|>"}}})";
  const gguf::Metadata keys = read();
  EXPECT_THAT(*keys.strings("tokenizer.ggml.tokens"), ElementsAre("<unk>", "<s>", "</s>", "<0x0A>", "  ", "▁a", "▁",
                                                                  "a", "<a>", "<b>", "<unused0>", "[PAD11]", "<|c|>"));
  EXPECT_THAT(*keys.integers("tokenizer.ggml.token_type"), ElementsAre(2, 3, 3, 6, 4, 1, 1, 1, 4, 3, 3, 5, 3));
  EXPECT_EQ(keys.integer("tokenizer.ggml.eos_token_id"), 9);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_bos_token"), false);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_space_prefix"), false);
}

TEST_F(SentencePieceFile, RefusesIdsWithoutRoom) {
  files["added_tokens.json"] = R"({"<far>": 2000000000})";
  EXPECT_THAT(reading(), FailsWith("the limit is 1048575"));
  files["added_tokens.json"] = "{}";
  files["tokenizer_config.json"] = R"({"added_tokens_decoder": {"-1": {"content": "x"}}})";
  EXPECT_THAT(reading(), FailsWith("which is no id"));
  files["config.json"] = R"({"vocab_size": 7})";
  EXPECT_THAT(reading(), FailsWith("vocab_size is 7"));
}

TEST_F(SentencePieceFile, RefusesWhatWouldGiveOtherIds) {
  // A repeated message is merged into the first.
  const std::vector<std::pair<std::string, std::string>> cases = {
      {bytes_field(2, integer_field(3, 1)), "unigram"},
      {bytes_field(2, integer_field(3, 4)), "words or characters"},
      {bytes_field(2, integer_field(35, 0)), "byte_fallback"},
      {bytes_field(2, integer_field(24, 1)), "treat_whitespace_as_suffix"},
      {bytes_field(3, bytes_field(2, "rules")), "replaces characters"},
      {bytes_field(3, integer_field(4, 1)), "remove_extra_whitespaces"},
      {bytes_field(3, integer_field(5, 0)), "escape_whitespaces"}};
  for (const auto& [change, cause] : cases) {
    files["tokenizer.model"] = model.bytes() + change;
    EXPECT_THAT(reading(), FailsWith(cause));
  }
}

TEST_F(SentencePieceFile, RefusesDamage) {
  std::string too_many;
  for (int i = 0; i <= 1 << 20; ++i) too_many += "\x0a\x03\x0a\x01x";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "has no pieces"},
      {"IQ== 0\nIg== 1\n", "no SentencePiece model"},  // the tiktoken file of that name
      {"version https://git-lfs.github.com/spec/v1\n", "git-lfs pointer"},
      {model.bytes().substr(0, 5), "ends inside a field"},
      {'\x0a' + varint(UINT64_MAX), "ends inside a field"},
      {std::string(11, '\xff'), "longer than 10 bytes"},
      {std::string(2, '\0'), "the number 0"},
      {"\x0b", "unknown wire type 3"},
      {integer_field(1, 5), "wrong wire type"},
      {piece_field("", 0), "empty"},
      {piece_field("a", NAN), "not finite"},
      {piece_field("a", 0, 7), "unknown type 7"},
      {too_many, "more than 1048576 pieces"}};
  for (const auto& [bytes, cause] : cases) {
    files["tokenizer.model"] = bytes;
    EXPECT_THAT(reading(), FailsWith(cause));
  }
}

constexpr const char* kMarkSpaces = R"({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})";

class ByteFallbackJson : public TokenizerFixture {
 protected:
  ByteFallbackJson() {
    set_model("", "");
    tokenizer["added_tokens"] = R"([{"id": 1, "content": "<s>", "special": true}])";
    tokenizer["normalizer"] = kMarkSpaces;
  }

  // Both arguments continue a list.
  void set_model(const std::string& tokens, const std::string& merges) {
    tokenizer["model"] = R"({"type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "vocab": {"<unk>": 0, "<s>": 1,
        "<0x0A>": 2, "▁": 3, "a": 4, "b": 5, "▁a": 6, "ab": 7, "▁ab": 8)" +
                         tokens + R"(}, "merges": ["a b", "▁ ab", "▁a b", ["▁", "a"])" + merges + "]}";
  }
};

TEST_F(ByteFallbackJson, ScoresFollowTheMerges) {
  files["tokenizer_config.json"] = R"({"bos_token": "<s>"})";
  const gguf::Metadata keys = read();
  EXPECT_EQ(keys.string("tokenizer.ggml.model"), "llama");
  EXPECT_THAT(*keys.integers("tokenizer.ggml.token_type"), ElementsAre(2, 3, 6, 1, 1, 1, 1, 1, 1));
  EXPECT_THAT(*keys.reals("tokenizer.ggml.scores"), ElementsAre(0, -1000, 0, -4, -4, -4, -3, 0, -1));
  EXPECT_EQ(keys.integer("tokenizer.ggml.unknown_token_id"), 0);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_bos_token"), false) << "as no file asks for it";
}

TEST_F(ByteFallbackJson, FindsTheLeadingSpaceInEitherStep) {
  const auto leading_space = [&](const std::string& normalizer, const std::string& pre_tokenizer) {
    tokenizer["normalizer"] = normalizer;
    tokenizer["pre_tokenizer"] = pre_tokenizer;
    return read().flag("tokenizer.ggml.add_space_prefix");
  };
  const std::string prepend = R"({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, )";
  const std::string metaspace = R"({"type": "Metaspace", "replacement": "▁", )";
  EXPECT_EQ(leading_space(prepend + kMarkSpaces + "]}", "null"), true);
  EXPECT_EQ(leading_space("null", metaspace + R"("prepend_scheme": "first", "split": false})"), true);
  EXPECT_EQ(leading_space("null", metaspace + R"("prepend_scheme": "never"})"), false);
  EXPECT_EQ(leading_space("null", metaspace + R"("add_prefix_space": false})"), false);
  EXPECT_EQ(
      leading_space(kMarkSpaces, R"({"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"})"),
      false);
}

TEST_F(ByteFallbackJson, MergedNewlinesMakeItGemma4) {
  set_model(R"(, "\n": 9, "\n\n": 10)", R"(, ["\n", "\n"])");
  tokenizer["added_tokens"] = R"([{"id": 11, "content": "<|turn>", "special": true},
                                  {"id": 12, "content": "<|channel>", "special": true}])";
  const gguf::Metadata keys = read();
  EXPECT_EQ(keys.string("tokenizer.ggml.model"), "gemma4");
  EXPECT_THAT(*keys.strings("tokenizer.ggml.merges"), ElementsAre("a b", "▁ ab", "▁a b", "▁ a", "\n \n"));
  EXPECT_THAT(*keys.integers("tokenizer.ggml.token_type"), ElementsAre(2, 1, 6, 1, 1, 1, 1, 1, 1, 1, 1, 3, 4));
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_space_prefix"), false);

  tokenizer["added_tokens"] = R"([{"id": 10, "content": "\n\n"}])";
  EXPECT_EQ(read().string("tokenizer.ggml.model"), "llama");

  tokenizer.erase("added_tokens");
  set_model(R"(, "\n": 9, "\n\n": 10, "a\n": 11)", R"(, ["\n", "\n"], ["a", "\n"])");
  EXPECT_EQ(read().string("tokenizer.ggml.model"), "llama");
}

TEST_F(ByteFallbackJson, RefusesWhatWouldGiveOtherIds) {
  const JsonObject valid = tokenizer;
  const std::vector<std::array<const char*, 3>> cases = {
      {"model", R"({"type": "Unigram", "byte_fallback": true})", "Unigram"},
      {"normalizer", R"({"type": "Precompiled"})", "Precompiled"},
      {"normalizer", "null", "does not spell spaces"},
      {"pre_tokenizer", R"({"type": "UnicodeScripts"})", "UnicodeScripts"},
      {"pre_tokenizer", R"({"type": "Metaspace", "replacement": "_"})", "Metaspace"}};
  for (const auto& [key, value, cause] : cases) {
    tokenizer = valid;
    tokenizer[key] = value;
    EXPECT_THAT(reading(), FailsWith(cause));
  }
}

}  // namespace
}  // namespace hunch::test
