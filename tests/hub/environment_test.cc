#include <map>

#include "hunch/hub.h"
#include "support/files.h"

namespace hunch::test {
namespace {

class HubVariables : public testing::Test {
 protected:
  HubVariables() {
    create_directories(home / ".cache/huggingface");
    write_file(home / ".cache/huggingface/token", "stored\r\n");
  }

  HubOptions with(std::map<std::string, std::string> variables) const {
    variables.emplace("HOME", home.path());
    return hub_options_from([&](const std::string& name) { return variables[name]; });
  }

  TempDir home;
};

TEST_F(HubVariables, GiveTheTokenThatHuggingfaceHubSends) {
  EXPECT_EQ(with({}).token, "stored");
  EXPECT_EQ(with({{"HF_TOKEN", " \n"}}).token, "stored");
  EXPECT_EQ(with({{"HF_TOKEN", "new\n"}, {"HUGGING_FACE_HUB_TOKEN", "old"}}).token, "new");
  EXPECT_EQ(with({{"HUGGING_FACE_HUB_TOKEN", "old"}}).token, "old");
  write_file(home / "elsewhere", "named");
  EXPECT_EQ(with({{"HF_TOKEN_PATH", "~/elsewhere"}}).token, "named");
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "UNRELATED"})
    EXPECT_EQ(with({{name, "secret"}, {"HF_HUB_DISABLE_IMPLICIT_TOKEN", "True"}}).token, "");
  EXPECT_EQ(with({{"HF_HUB_DISABLE_IMPLICIT_TOKEN", "0"}}).token, "stored");
}

TEST_F(HubVariables, PreferLlamaCppsMirrorAndKeepTheLoginFromIt) {
  EXPECT_EQ(with({}).endpoint, "https://huggingface.co");
  const HubOptions mirrored = with({{"MODEL_ENDPOINT", "https://a.example/"}, {"HF_ENDPOINT", "https://b.example"}});
  EXPECT_EQ(mirrored.endpoint, "https://a.example/");
  EXPECT_EQ(mirrored.token, "");
  EXPECT_EQ(with({{"MODEL_ENDPOINT", "https://a.example"}, {"HF_TOKEN", "given"}}).token, "given");
  EXPECT_EQ(with({{"MODEL_ENDPOINT", "https://huggingface.co/"}}).token, "stored");
  EXPECT_EQ(with({{"HF_ENDPOINT", "https://b.example"}}).token, "stored");
}

TEST_F(HubVariables, TurnOnOfflineMode) {
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "LLAMA_ARG_OFFLINE"})
    EXPECT_TRUE(with({{name, "ON"}}).offline) << name;
  EXPECT_FALSE(with({{"HF_HUB_OFFLINE", "0"}, {"TRANSFORMERS_OFFLINE", "1"}}).offline);
}

TEST_F(HubVariables, ExpandHomesAndOtherVariablesInFolders) {
  EXPECT_EQ(with({{"HF_HOME", "~"}}).hub_cache, home / "hub");
  EXPECT_EQ(with({{"HF_HUB_CACHE", "$DISK/${WHO}s/$UNSET/${DISK$"}, {"DISK", "/d"}, {"WHO", "$WHO"}}).hub_cache,
            "/d/$WHOs/$UNSET/${DISK$");
}

}  // namespace
}  // namespace hunch::test
