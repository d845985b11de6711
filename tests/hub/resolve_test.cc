#include <chrono>

#include "hub/fixture.h"
#include "hub/tiny_sentencepiece.h"

namespace hunch::test {
namespace {

namespace fs = std::filesystem;

class Resolve : public HubFixture {
 protected:
  Resolve() { model.save(folder); }

  // Two writes can fall within one tick of the file system's clock.
  static void touch(const fs::path& path) {
    fs::last_write_time(path, fs::last_write_time(path) + std::chrono::seconds(1));
  }

  const fs::path folder = dir / "tiny";
};

TEST_F(Resolve, TakesAFileAsItIs) {
  write_file(dir / "odd:name", "GGUF");
  EXPECT_EQ(resolve(dir / "odd:name"), dir / "odd:name");
}

TEST_F(Resolve, TellsAMistypedPathFromAHubName) {
  for (const char* name : {"tiny", "/no/where", "./tiny", "../tiny", "a/b/c", "models/tiny.gguf", "~/tiny", "a/b c",
                           "a--b/c", "a/..", "a/"}) {
    EXPECT_THAT(resolving(name), FailsWith("no such file")) << name;
  }
  EXPECT_THAT(resolving(""), FailsWith("empty"));
  EXPECT_THAT(resolving("owner/repo:"), FailsWith("no tag"));
  EXPECT_THAT(resolving("owner/repo"), FailsWith("offline"));
  EXPECT_THAT(resolving(folder / "model.safetensors"), FailsWith("name its folder"));
  EXPECT_THAT(resolving(dir.path()), FailsWith("has no config.json"));

  const fs::path start = fs::current_path();
  fs::current_path(dir.path());
  EXPECT_THAT(resolving("tiny/typo"), FailsWith("no such file"));
  EXPECT_THAT(resolving("hf://tiny/typo"), FailsWith("offline"));
  fs::current_path(start);
}

TEST_F(Resolve, ConvertsAFolderOnce) {
  const fs::path file = resolve(folder);
  EXPECT_EQ(gguf::Reader(file).find("token_embd.weight")->type, gguf::TensorType::q8_0);
  EXPECT_EQ(resolve(folder / "../tiny/"), file);
  EXPECT_EQ(finished.size(), 1);
}

TEST_F(Resolve, KeepsFoldersOfOneNameApart) {
  model.save(dir / "other/tiny");
  EXPECT_NE(resolve(folder), resolve(dir / "other/tiny"));
}

TEST_F(Resolve, ReplacesTheCopyWhenTheSourceChanges) {
  resolve(folder);
  model.tensors["model.norm.weight"].values[0] = 42;
  write_file(folder / "model.safetensors", model.files()["model.safetensors"]);
  touch(folder / "model.safetensors");
  EXPECT_EQ(gguf::Reader(resolve(folder)).find("output_norm.weight")->read_floats()[0], 42);

  write_file(folder / "chat_template.jinja", "new");
  EXPECT_EQ(gguf::Reader(resolve(folder)).metadata().string("tokenizer.chat_template"), "new");
  EXPECT_EQ(files_ending(options.cache, ".gguf").size(), 1);
}

TEST_F(Resolve, WatchesSentencePieceFilesOnlyWhereTheyCount) {
  resolve(folder);
  write_file(folder / "tokenizer.model", TinySentencePiece().bytes());
  resolve(folder);
  EXPECT_EQ(finished.size(), 1);

  fs::remove(folder / "tokenizer.json");
  EXPECT_EQ(gguf::Reader(resolve(folder)).metadata().strings("tokenizer.ggml.tokens")->at(8), "[PAD8]");
  write_file(folder / "added_tokens.json", R"({"<added>": 8})");
  EXPECT_EQ(gguf::Reader(resolve(folder)).metadata().strings("tokenizer.ggml.tokens")->at(8), "<added>");
  resolve(folder);
  EXPECT_EQ(finished.size(), 3);
}

TEST_F(Resolve, ConvertsAgainAfterAnotherVersionOfTheConverter) {
  resolve(folder);
  const fs::path stamp = options.cache / "converted" / files_ending(options.cache, ".stamp").at(0);
  const std::string text = contents(stamp);
  write_file(stamp, "converter 0" + text.substr(text.find('\n')));
  resolve(folder);
  EXPECT_EQ(finished.size(), 2);
}

TEST_F(Resolve, ReplacesADamagedCopy) {
  const fs::path file = resolve(folder);
  const std::string good = contents(file);
  for (const std::string& damaged : {good.substr(0, good.size() / 2), good.substr(0, good.size() - 4) + "oops"}) {
    write_file(file, damaged);
    touch(file);
    EXPECT_TRUE(contents(resolve(folder)) == good);
  }
  const auto time = fs::last_write_time(file);
  write_file(file, "oops" + good.substr(4));
  fs::last_write_time(file, time);
  EXPECT_TRUE(contents(resolve(folder)) == good);
}

TEST_F(Resolve, ProcessesAtOnceConvertOnce) {
  TinyModel(4096).save(folder);
  std::array<pid_t, 4> children{};
  for (pid_t& child : children) {
    child = spawn([&] {
      const gguf::Reader readable(resolve(folder));
      return static_cast<int>(finished.size());
    });
  }
  std::vector<int> conversions(children.size());
  std::ranges::transform(children, conversions.begin(), wait_for);
  EXPECT_THAT(conversions, testing::UnorderedElementsAre(1, 0, 0, 0));
}

TEST_F(Resolve, AKilledConversionLeavesNoModelAndNoLock) {
  const Reporter killer{[](std::string_view, uint64_t done, uint64_t total) {
    if (done > total / 2) raise(SIGKILL);
  }};
  EXPECT_EQ(wait_for(spawn([&] { return resolve_model(folder.string(), options, killer).empty(); })), -1);
  EXPECT_THAT(files_ending(options.cache, ".gguf"), testing::IsEmpty());
  EXPECT_EQ(gguf::Reader(resolve(folder)).tensors().size(), model.tensors.size());
}

TEST_F(Resolve, ReportsACacheThatCannotBeWritten) {
  {
    const FileSizeLimit limit(10000);
    EXPECT_THAT(resolving(folder), FailsWith("cannot write"));
  }
  EXPECT_THAT(files_ending(options.cache, ".gguf"), testing::IsEmpty());
  options.cache = folder / "config.json";
  EXPECT_THAT(resolving(folder), FailsWith("cannot create the folder"));
}

}  // namespace
}  // namespace hunch::test
