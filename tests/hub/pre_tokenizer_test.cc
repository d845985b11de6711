#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <array>

#include "hub/tokenizer_fixture.h"

namespace hunch::test {
namespace {

class PreTokenizer : public TokenizerFixture {
 protected:
  std::string name_of(const nlohmann::json& steps, bool ignores_merges = false) {
    tokenizer["model"] = nlohmann::json{{"vocab", {{"a", 0}, {"<s>", 2}}}, {"ignore_merges", ignores_merges}}.dump();
    tokenizer["pre_tokenizer"] = nlohmann::json{{"type", "Sequence"}, {"pretokenizers", steps}}.dump();
    return std::string(read().string("tokenizer.ggml.pre").value_or(""));
  }

  // The steps of each family, with the patterns of its models.
  nlohmann::json known = nlohmann::json::parse(contents(source_path("tests/hub/pre_tokenizers.json")));
};

TEST_F(PreTokenizer, IsRecognisedByItsSteps) {
  files["config.json"] = R"({"model_type": "llama"})";
  ASSERT_EQ(known.size(), 23);
  for (const auto& [name, steps] : known.items()) EXPECT_EQ(name_of(steps), name.substr(0, name.find(' ')));
}

TEST_F(PreTokenizer, AnyOtherPatternIsRefused) {
  known["qwen2"][0]["pattern"]["Regex"].get_ref<std::string&>() += "|x";
  EXPECT_THAT([&] { name_of(known["qwen2"]); }, FailsWith("pre-tokenizer is none of"));
  known["deepseek-llm"].erase(0);  // without which `$` would also match within a piece
  EXPECT_THAT([&] { name_of(known["deepseek-llm"]); }, FailsWith("pre-tokenizer is none of"));
  EXPECT_THAT([&] { name_of(nlohmann::json(65, known["gpt-2"][0])); }, FailsWith("more than 64 pretokenizers"));
}

TEST_F(PreTokenizer, MayDropWhatItDoesNotMatchOnlyIfThatIsNothing) {
  for (const char* name : {"gpt-4o", "deepseek-v3"}) known[name][0].update({{"behavior", "Removed"}, {"invert", true}});
  EXPECT_EQ(name_of(known["gpt-4o"]), "gpt-4o");
  EXPECT_THAT([&] { name_of(known["deepseek-v3"]); }, FailsWith("pre-tokenizer is none of"));
}

TEST_F(PreTokenizer, Llama3sPatternGetsTheNameThatBehavesAsTheFileDoes) {
  EXPECT_EQ(name_of(known["llama-bpe"], false), "chatglm-bpe");
  EXPECT_EQ(name_of(known["llama-bpe"], true), "glm4");
  files["tokenizer_config.json"] = R"({"bos_token": "<s>"})";
  EXPECT_EQ(name_of(known["llama-bpe"], true), "llama-bpe");
}

TEST_F(PreTokenizer, WhatLlamaCppCannotFollowGetsANameThatItRefuses) {
  for (const char* name : {"tekken", "gpt-4o"}) EXPECT_EQ(name_of(known[name], true), name);
  EXPECT_EQ(name_of(known["qwen2"], true), "hunch");
  known["deepseek-coder"][1].swap(known["deepseek-coder"][2]);
  EXPECT_EQ(name_of(known["deepseek-coder"]), "hunch");

  tokenizer["normalizer"] = R"({"type": "NFC"})";
  EXPECT_EQ(name_of(known["qwen2"]), "qwen2");
  tokenizer["normalizer"] = R"({"type": "Lowercase"})";
  EXPECT_EQ(name_of(known["qwen2"]), "hunch");
}

TEST_F(PreTokenizer, OtherPartsThatChangeIdsAreRefusedByName) {
  name_of(known["gpt-2"]);
  const JsonObject valid = tokenizer;
  const std::vector<std::array<const char*, 3>> cases = {
      {"model", R"({"dropout": 0.1})", "dropout"},
      {"normalizer", R"({"type": "StripAccents"})", "StripAccents"},
      {"normalizer", R"({"type": "Replace", "pattern": {"Regex": " +"}, "content": " "})", "Regex"},
      {"pre_tokenizer", R"({"type": "Whitespace"})", "Whitespace"},
      {"pre_tokenizer", R"({"type": "Punctuation", "behavior": "Removed"})", "Removed"},
      {"pre_tokenizer", R"({"type": "Split", "pattern": {"String": " "}, "behavior": "Removed"})", "Split"},
      {"pre_tokenizer", R"({"type": "Digits"})", "no ByteLevel"},
      {"post_processor", R"({"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [2, 0]}},
          "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]})",
       "post-processor"}};
  for (const auto& [key, value, cause] : cases) {
    tokenizer = valid;
    tokenizer[key] = value;
    EXPECT_THAT(reading(), FailsWith(cause));
  }
  tokenizer = valid;
  files["tokenizer_config.json"] = R"({"split_special_tokens": true})";
  EXPECT_THAT(reading(), FailsWith("split_special_tokens"));
}

TEST_F(PreTokenizer, TemplatesComeFromTheirFilesInTheOrderOfTransformers) {
  name_of(known["gpt-2"]);
  const auto templates = [&] {
    const gguf::Metadata keys = read();
    return fmt::format("{} {}", keys.string("tokenizer.chat_template").value_or("-"),
                       keys.string("tokenizer.chat_template.tool_use").value_or("-"));
  };
  files["chat_template.json"] = R"({"chat_template": "processor"})";
  EXPECT_EQ(templates(), "processor -");
  files["tokenizer_config.json"] = R"({"chat_template": [{"name": "default", "template": "setting"},
                                                         {"name": "tool_use", "template": "listed"}]})";
  EXPECT_EQ(templates(), "setting listed");
  files["chat_template.jinja"] = "file";
  EXPECT_EQ(templates(), "file -");
  files["additional_chat_templates/tool_use.jinja"] = "named";
  EXPECT_EQ(templates(), "file named");
}

TEST_F(PreTokenizer, AFaultyTiktokenModelIsRefusedByItsFault) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte)
    bytes += fmt::format("{}{}== {}\r\n", kDigits[byte / 4], kDigits[byte % 4 * 16], byte);
  files["tiktoken.model"] = bytes + "\nYWI= 256";
  EXPECT_THAT(reading(), FailsWith("does not say how to split words"));
  files["config.json"] = R"({"model_type": "kimi_k2", "vocab_size": 259})";
  EXPECT_THAT(*read().strings("tokenizer.ggml.merges"), testing::ElementsAre("a b"));
  EXPECT_EQ(read().strings("tokenizer.ggml.tokens")->back(), "<|reserved_token_258|>");

  const std::pair<std::string, const char*> cases[] = {{bytes + "YWI 256", "line 257"},
                                                       {bytes + "YW*= 256", "line 257"},
                                                       {bytes + "1234", "line 257"},
                                                       {bytes + "YWI= -1", "line 257"},
                                                       {bytes + "YWI= 2000000", "past the limit"},
                                                       {bytes + std::string(2000, 'A') + " 256", "past the limit"},
                                                       {bytes + "YWI= 7", "the rank 7 to two tokens"},
                                                       {bytes + "YWI= 257", "no token of rank 256"},
                                                       {bytes + "YQ== 256", "repeats a token at rank 256"},
                                                       {"", "lacks a token for some single bytes"},
                                                       {"version https://git-lfs.github.com/spec/v1\n", "git"}};
  for (const auto& [content, cause] : cases) {
    files["tiktoken.model"] = content;
    EXPECT_THAT(reading(), FailsWith(cause));
  }
}

TEST_F(PreTokenizer, WithoutAConfigurationTheVocabularyEndsAtItsHighestId) {
  EXPECT_THAT(reading(), FailsWith("neither tokenizer.json nor tokenizer.model"));
  name_of(known["gpt-2"]);
  EXPECT_THAT(*read().strings("tokenizer.ggml.tokens"), testing::ElementsAre("a", "[PAD1]", "<s>"));
}

}  // namespace
}  // namespace hunch::test
