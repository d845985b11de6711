#include "server/pool/model_names.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "hunch/error.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

std::string chosen(std::string_view asked, const std::vector<std::string>& models) {
  std::vector<ModelName> names;
  names.reserve(models.size());
  for (const std::string& model : models) names.push_back({model, model});
  try {
    return choose_model(asked, names, [](const std::string& model) { return !model.starts_with("broken"); });
  } catch (const Refusal& refusal) {
    return std::to_string(refusal.status()) + " " + refusal.what();
  }
}

const std::vector<std::string> kSeveralModels = {"first.gguf",
                                                 "HuggingFaceTB/SmolLM2-135M-Instruct",
                                                 "a/Qwen3-4B-GGUF:Q4_K_M",
                                                 "a/Qwen3-4B-GGUF:Q8_0",
                                                 "gemma3:latest",
                                                 "b/Phi-4-GGUF:Q4_0",
                                                 "claude-distilled-7b",
                                                 "gpt-4o",
                                                 "broken-secret"};

TEST(ModelNames, ShortNamesAndOtherCaseFindTheModel) {
  const std::pair<const char*, int> cases[] = {{"FIRST", 0},
                                               {"SmolLM2-135M-Instruct", 1},
                                               {"huggingfacetb/smollm2-135m-instruct", 1},
                                               {"hf://HuggingFaceTB/SmolLM2-135M-Instruct", 1},
                                               {"hf.co/HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0", 1},
                                               {"qwen3-4b-gguf:q8_0", 3},
                                               {"hf.co/a/Qwen3-4B-GGUF:Q4_K_M", 2},
                                               {"Gemma3", 4},
                                               {"b/Phi-4-GGUF", 5},
                                               {"phi-4", 5},
                                               {"gpt-4o", 7},
                                               {"Broken-Secret", 8}};
  for (const auto& [asked, index] : cases) EXPECT_EQ(chosen(asked, kSeveralModels), kSeveralModels[index]) << asked;
}

TEST(ModelNames, AnUnknownNameGetsTheNearestThatRuns) {
  const std::pair<const char*, const char*> cases[] = {
      {"SmolLM2-135M-Instrct", "nearest name is 'HuggingFaceTB/SmolLM2-135M-Instruct'"},
      {"other/SmolLM2-135M-Instruct", "nearest name is 'HuggingFaceTB/SmolLM2-135M-Instruct'"},
      {"smolm2", "nearest name is 'HuggingFaceTB/SmolLM2-135M-Instruct'"},
      {"b/Phi-4-GGUF:Q8_0", "nearest name is 'b/Phi-4-GGUF:Q4_0'"},
      {"claude-distiled-7b", "nearest name is 'claude-distilled-7b'"},
      {"gpt-oss-20b", "there is no model"},
      {"broken-secrit", "there is no model"},
      {"qwen3-4b", "name one of a/Qwen3-4B-GGUF:Q4_K_M, a/Qwen3-4B-GGUF:Q8_0"}};
  for (const auto& [asked, words] : cases) {
    EXPECT_THAT(chosen(asked, kSeveralModels), testing::AllOf(testing::StartsWith("404"), testing::HasSubstr(words),
                                                              testing::Not(testing::HasSubstr("secret"))));
  }
}

TEST(ModelNames, ANameThatOnlyStartsLikeAPlaceholderIsNone) {
  for (const char* asked : {"model-c", "local-7b", "test_2"})
    EXPECT_THAT(chosen(asked, {"model-a", "model-b"}), testing::StartsWith("404")) << asked;
}

TEST(ModelNames, TheDefaultModelTakesPlaceholdersAndAloneAnyName) {
  for (const char* asked : {"local", "openai/local", "any", "claude-sonnet-4-5-20250929", "claude-opus-4-6[1m]",
                            "gpt-4", "gpt-5.1-codex", "o4-mini", "any name", "my-model", "local_llm", "test", "x"})
    EXPECT_EQ(chosen(asked, kSeveralModels), "first.gguf") << asked;
  EXPECT_EQ(chosen("whatever", {"only"}), "only");
  EXPECT_EQ(chosen("whatever", {"only", "broken"}), "only");
}

TEST(Refusal, NamesNoPathOfTheServer) {
  EXPECT_EQ(without_paths("cannot read /home/a user/My Models/x.gguf: gone"), "cannot read x.gguf: gone");
  EXPECT_EQ(without_paths("'models/x.gguf' has changed"), "'x.gguf' has changed");
  EXPECT_STREQ(Refusal::from(Error(ErrorKind::io, "/srv/x.gguf changed")).what(), "x.gguf changed");
  EXPECT_STREQ(Refusal::from(std::runtime_error("no such file [/srv/x]")).what(), "no such file [x]");
  EXPECT_STREQ(Refusal::from(Error(ErrorKind::invalid_argument, "#/a/b is wrong")).what(), "#/a/b is wrong");
}

}  // namespace
}  // namespace hunch::server
