// Which drafters a model's names and its neighbours' point to.

#include "hub/download/siblings.h"
#include "runtime/known_drafters.h"
#include "support/files.h"

namespace hunch::test {
namespace {

using Names = std::vector<std::string>;

Names in_folder(const std::string& model, Names names) {
  names.push_back(model);
  return hub::drafters_beside({.model = model, .names = names});
}

Names in_repository(const std::string& model, Names names, const std::set<std::string>& on_disk = {}) {
  names.push_back(model);
  return hub::drafters_beside({model, /*is_one_models=*/true, names, on_disk});
}

TEST(Siblings, ComeInOrderOfKindAndAtTheModelsTag) {
  const Names all = {"eagle3-m-BF16.gguf", "eagle3-m-Q8_0.gguf", "dflash-m-Q8_0.gguf",
                     "dspark-m.gguf",      "mmproj-m.gguf",      "mtp-m-BF16.gguf",
                     "mtp-m-Q4_0.gguf",    "mtp-m-Q4_K_M.gguf",  "mtp-m-Q8_0.gguf"};
  EXPECT_EQ(in_repository("m-Q4_K_M.gguf", all),
            (Names{"mtp-m-Q4_K_M.gguf", "dspark-m.gguf", "dflash-m-Q8_0.gguf", "eagle3-m-Q8_0.gguf"}));
  EXPECT_EQ(in_repository("m-MXFP4.gguf", all)[0], "mtp-m-Q4_0.gguf");
  EXPECT_EQ(in_repository("m-UD-Q6_K_XL.gguf", {"mtp-m-BF16.gguf", "mtp-m-Q8_0.gguf"})[0], "mtp-m-Q8_0.gguf");
  EXPECT_EQ(in_repository("m-F16.gguf", all)[3], "eagle3-m-BF16.gguf");
  EXPECT_EQ(in_repository("m-Q4_K_M.gguf", all, {"mtp-m-BF16.gguf"})[0], "mtp-m-BF16.gguf") << "it needs no download";
}

TEST(Siblings, AreInTheModelsFolderOrAbove) {
  const Names all = {"Q4/m-Q4_0-00002-of-00002.gguf",
                     "mtp-m-Q4_0.gguf",
                     "Q4/mtp-m-Q8_0.gguf",
                     "dflash-m-Q8_0.gguf",
                     "Q8/eagle3-m-Q8_0.gguf",
                     "dspark-m-00001-of-00002.gguf"};
  EXPECT_EQ(in_repository("Q4/m-Q4_0-00001-of-00002.gguf", all), (Names{"Q4/mtp-m-Q8_0.gguf", "dflash-m-Q8_0.gguf"}));
}

TEST(Siblings, AreNeverAnotherModels) {
  const Names shelf = {"Qwen3-4B-Q8_0.gguf",        "Qwen3-4B-Instruct-2507-Q8_0.gguf", "Qwen3-8B-Q8_0.gguf",
                       "dflash-Qwen3-4B-Q8_0.gguf", "eagle3-qwen3_8b.f16.gguf",         "mtp-Q8_0.gguf"};
  EXPECT_EQ(in_folder("Qwen3-4B-Q4_K_M.gguf", shelf), Names{"dflash-Qwen3-4B-Q8_0.gguf"});
  EXPECT_EQ(in_folder("Qwen3-8B-Q4_K_M.gguf", shelf), Names{"eagle3-qwen3_8b.f16.gguf"});
  EXPECT_EQ(in_folder("Qwen3-4B-Instruct-2507-Q4_0.gguf", shelf), Names{});
  EXPECT_EQ(in_folder("Qwen3-30B-A3B.gguf", {"dflash-Qwen3-Coder-30B-A3B.gguf"}), Names{});
  EXPECT_EQ(in_repository("a-Q8_0.gguf", {"b-Q8_0.gguf", "mtp-b-Q8_0.gguf", "dflash-a.gguf"}), Names{"dflash-a.gguf"});
}

TEST(Siblings, MayHaveAShorterNameThanTheOnlyModel) {
  EXPECT_EQ(in_folder("gemma-4-E2B-it-qat-UD-Q4_K_XL.gguf", {"mtp-gemma-4-E2B-it.gguf"}).size(), 1);
  EXPECT_EQ(in_folder("Muse-Glimmer-30B-UD-Q8_K_XL.gguf", {"dflash-kquant.gguf", "mmproj-kquant.gguf"}).size(), 1);
  EXPECT_EQ(in_repository("m-small.gguf", {"m-large.gguf", "dflash-any.gguf"}).size(), 1);
}

std::string first_published(ModelIdentity model, const std::string& name) {
  model.names = {name};
  const std::vector<KnownDrafter> drafters = published_drafters(model);
  return drafters.empty() ? "" : std::string(drafters[0].repository);
}

TEST(PublishedDrafters, TellReleasesOfOneShapeApart) {
  const ModelIdentity moe{"qwen3moe", 48, 2048}, hybrid{"qwen35", 64, 5120}, dense{"qwen3", 36, 4096};
  EXPECT_EQ(first_published(moe, "qwen3-coder:30b"), "z-lab/Qwen3-Coder-30B-A3B-DFlash");
  EXPECT_EQ(first_published(moe, "Qwen3 30B A3B Instruct 2507"),
            "RedHatAI/Qwen3-30B-A3B-Instruct-2507-speculator.eagle3");
  EXPECT_EQ(first_published(moe, "Qwen3-30B-A3B-Thinking-2507-Q4_K_M.gguf"), "");
  EXPECT_EQ(first_published(hybrid, "bartowski/Qwen_Qwen3.6-27B-GGUF"), "z-lab/Qwen3.6-27B-DFlash");
  EXPECT_EQ(first_published(hybrid, "Qwen3.8-27B.Q4_0.gguf"), "z-lab/Qwen3.8-27B-DFlash2");
  EXPECT_EQ(first_published(hybrid, "model.gguf"), "") << "any of three";
  EXPECT_EQ(first_published(dense, "my-tune.gguf"), "deepseek-ai/dspark_qwen3_8b_block7");
  EXPECT_EQ(first_published(dense, "Qwen3-8B-Base"), "");
  EXPECT_EQ(first_published(dense, "DeepSeek-R1-0528-Qwen3-8B"), "");
  EXPECT_EQ(first_published({"llama", 32, 4096}, "Meta Llama 3.1 8B"), "");
  EXPECT_THAT(first_published({"llama", 32, 4096}, "Meta-Llama-3.1-8B-Instruct"), testing::HasSubstr("LLaMA3.1"));

  ModelIdentity tuned = dense;
  tuned.base_names = {"Qwen3 8B Base"};
  EXPECT_NE(first_published(tuned, "Qwen3 8B"), "") << "every chat model was made from a base";
}

TEST(PublishedDrafters, GemmasQatFilesHaveTheirOwnAndItsBaseModelsNone) {
  const ModelIdentity gemma{"gemma4", 42, 2560};
  EXPECT_EQ(first_published(gemma, "gemma-4-E4B-it-Q8_0.gguf"), "google/gemma-4-E4B-it-assistant");
  EXPECT_EQ(first_published(gemma, "gemma4:e4b-it-qat"), "google/gemma-4-E4B-it-qat-q4_0-unquantized-assistant");
  EXPECT_EQ(first_published(gemma, "gemma-4-E4B-Q8_0.gguf"), "");
  EXPECT_NE(first_published({.architecture = "gemma4", .layers = 42, .width = 2560, .is_for_chat = true}, "x"), "");
}

}  // namespace
}  // namespace hunch::test
