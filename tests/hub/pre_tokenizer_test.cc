#include <nlohmann/json.hpp>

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
  ASSERT_EQ(known.size(), 11);
  for (const auto& [name, steps] : known.items()) EXPECT_EQ(name_of(steps), name);
}

TEST_F(PreTokenizer, AnyOtherPatternOrOrderIsRefused) {
  known["qwen2"][0]["pattern"]["Regex"].get_ref<std::string&>() += "|x";
  EXPECT_THAT([&] { name_of(known["qwen2"]); }, FailsWith("pre-tokenizer is none of"));
  known["deepseek-coder"][1].swap(known["deepseek-coder"][2]);
  EXPECT_THAT([&] { name_of(known["deepseek-coder"]); }, FailsWith("pre-tokenizer is none of"));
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

TEST_F(PreTokenizer, OnlySomeFamiliesMayIgnoreMergesOrCompose) {
  for (const char* name : {"tekken", "gpt-4o"}) EXPECT_EQ(name_of(known[name], true), name);
  EXPECT_THAT([&] { name_of(known["qwen2"], true); }, FailsWith("ignore_merges"));

  tokenizer["normalizer"] = R"({"type": "NFC"})";
  for (const char* name : {"qwen2", "qwen35"}) EXPECT_EQ(name_of(known[name]), name);
  EXPECT_EQ(name_of(known["smollm"]), "command-r");
  EXPECT_THAT([&] { name_of(known["tekken"]); }, FailsWith("NFC"));
}

TEST_F(PreTokenizer, WithoutAConfigurationTheVocabularyEndsAtItsHighestId) {
  EXPECT_THAT(reading(), FailsWith("neither tokenizer.json nor tokenizer.model"));
  name_of(known["gpt-2"]);
  EXPECT_THAT(*read().strings("tokenizer.ggml.tokens"), testing::ElementsAre("a", "[PAD1]", "<s>"));
}

}  // namespace
}  // namespace hunch::test
