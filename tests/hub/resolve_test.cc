#include <fmt/core.h>

#include <chrono>

#include "hub/converted_cache.h"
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

  // Leaves the cache as the converter's first version did, with other bytes in the copy.
  std::string make_old(const fs::path& file) const {
    std::string old = contents(file) + "old";
    write_file(file, old);
    const auto ticks = static_cast<int64_t>(last_write_time(file).time_since_epoch().count());
    write_file(beside(file, ".stamp"), fmt::format("converter 1\nsource 00\noutput {} {}\n", old.size(), ticks));
    fs::remove(beside(file, ".checksums"));
    return old;
  }

  static fs::path beside(const fs::path& copy, const char* suffix) {
    return copy.string().substr(0, copy.string().rfind("-Q8_0")) + suffix;
  }

  std::shared_ptr<const InputFile> open(const fs::path& file) const {
    return hub::open_weights(file, options, reporter);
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

TEST_F(Resolve, MakesACopyAgainWhereverAReadMeetsDamage) {
  const fs::path file = resolve(folder);
  const std::string good = contents(file);
  for (const size_t offset : {size_t{0}, size_t{200}, good.size() / 2, good.size() - 64}) {
    const auto opened = open(file);
    damage(file, offset);
    notices.clear();
    EXPECT_TRUE(read_all(*opened) == good);
    EXPECT_TRUE(contents(file) == good);
    EXPECT_THAT(notices, testing::HasSubstr("is damaged; making it again"));
  }
}

TEST_F(Resolve, ReplacesLostChecksumsAndStamps) {
  const fs::path file = resolve(folder);
  const std::string good = contents(file);
  for (const char* suffix : {".checksums", ".stamp"}) {
    write_file(beside(file, suffix), "rubbish");
    damage(file, good.size() / 2);
    EXPECT_TRUE(contents(resolve(folder)) == good);
  }
}

TEST_F(Resolve, NoticesASourceThatKeepsItsSizeAndTime) {
  const std::string before = contents(resolve(folder));
  const auto opened = open(resolve(folder));
  damage(folder / "model.safetensors", file_size(folder / "model.safetensors") - 64);
  const fs::path file = resolve("tiny");  // the name that it is listed by
  EXPECT_FALSE(contents(file) == before);
  EXPECT_TRUE(opened->has_changed());
  EXPECT_TRUE(read_all(*opened) == before);
}

TEST_F(Resolve, DoesNotMixACopyWithThatOfAChangedSource) {
  const fs::path file = resolve(folder);
  const auto opened = open(file);
  damage(file, file_size(file) / 2);
  damage(folder / "model.safetensors", file_size(folder / "model.safetensors") - 64);
  EXPECT_THAT([&] { read_all(*opened); }, FailsWith("has changed since it was opened"));
}

TEST_F(Resolve, FailsIfTheSourceChangesDuringTheConversion) {
  const Reporter meddler{[&](std::string_view, uint64_t done, uint64_t total) {
    if (done > total / 2) damage(folder / "model.safetensors", 4000);
  }};
  EXPECT_THAT([&] { resolve_model(folder.string(), options, meddler); }, FailsWith("has changed since it was opened"));
  EXPECT_THAT(files_ending(options.cache, ".gguf"), testing::IsEmpty());
}

TEST_F(Resolve, KeepsACopyWhoseFilesWereOnlyTouched) {
  touch(resolve(folder));
  touch(folder / "model.safetensors");
  resolve(folder);
  EXPECT_EQ(finished.size(), 1);
}

TEST_F(Resolve, RunsACopyWhoseSourceIsGoneUntilItIsDamaged) {
  const fs::path file = resolve(folder);
  fs::remove_all(folder);
  EXPECT_TRUE(read_all(*open(resolve("tiny"))) == contents(file));
  damage(file, file_size(file) / 2);
  EXPECT_THAT([&] { read_all(*open(resolve("tiny"))); }, FailsWith("is damaged, and cannot be made again"));
  EXPECT_TRUE(exists(file));
}

TEST_F(Resolve, KeepsAnEarlierVersionsCopyOnlyWhileItCannotBeReplaced) {
  const fs::path file = resolve(folder);
  const std::string good = contents(file), old = make_old(file);
  {
    const FileSizeLimit full_disk(10000);
    EXPECT_TRUE(read_all(*open(resolve(folder))) == old);
    EXPECT_THAT(notices, testing::HasSubstr("an earlier version"));
  }
  fs::rename(folder, dir / "away");
  EXPECT_TRUE(read_all(*open(resolve("tiny"))) == old);
  fs::rename(dir / "away", folder);
  EXPECT_TRUE(contents(resolve(folder)) == good);
  EXPECT_EQ(files_ending(options.cache, ".gguf").size(), 1);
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
