// The hub's cache as it is on Windows.

#include "hub/digest.h"
#include "hub/download/repository_cache.h"
#include "hub/download/verify.h"
#include "hub/files.h"
#include "hunch/hub.h"
#include "support/files.h"

namespace hunch::hub {
namespace {

class WithoutLinks : public testing::Test {
 protected:
  WithoutLinks() {
    options_.hub_cache = dir_ / "hub";
    options_.cache = dir_ / "own";
    options_.offline = true;
    test::write_file(blob(), "GGUF");
    make_folders(place().parent_path());
  }

  RepositoryCache cache() const { return {options_, "owner/repo"}; }
  std::filesystem::path blob() const { return cache().folder() / "blobs" / file_.hash; }
  std::filesystem::path place() const { return cache().snapshot(commit_) / file_.name; }

  test::TempDir dir_;
  HubOptions options_;
  std::string commit_ = std::string(40, 'a');
  RemoteFile file_{"sub/m-Q8_0.gguf", 4, true, Digest(Digest::Algorithm::sha256).add("GGUF").finish()};
};

TEST_F(WithoutLinks, VerifiesAMovedBlob) {
  cache().move_blob(commit_, file_);
  EXPECT_FALSE(exists(blob()));
  const auto verify = [&] {
    if (const auto download = DownloadedFile::at(place(), options_)) download->verify({});
  };
  verify();
  test::write_file(place(), "GGUX");
  EXPECT_THAT(verify, test::FailsWith("is damaged"));
}

TEST_F(WithoutLinks, ListsAndRemovesAMovedBlobAsItsOwn) {
  cache().move_blob(commit_, file_);
  const std::vector<StoredModel> models = list_models(options_);
  ASSERT_EQ(models.size(), 1);
  EXPECT_EQ(models[0].bytes(), 4);
  EXPECT_TRUE(models[0].files.at(0).is_own);
  remove_model(models[0], options_);
  EXPECT_FALSE(exists(cache().folder()));
  EXPECT_FALSE(exists(cache().move_note(commit_, file_.name)));
}

TEST_F(WithoutLinks, CopiesABlobThatAnotherProgramLinksTo) {
  const std::filesystem::path link = cache().snapshot(commit_) / "other";
  create_symlink(blob(), link);
  cache().move_blob(commit_, file_);
  EXPECT_EQ(read_file(link, 100), "GGUF");
  EXPECT_EQ(read_file(place(), 100), "GGUF");
}

TEST(WindowsNames, StayInTheirFolder) {
  EXPECT_TRUE(is_contained_name("sub/m.gguf", os::Naming::windows));
  for (const char* name : {"C:/m", "C:m", "a\\b", "/a", "a/", "a/.. /b", "a/nul.json", "m.gguf:stream"})
    EXPECT_FALSE(is_contained_name(name, os::Naming::windows)) << name;
}

TEST(WindowsFolders, IncludeLlamaCpps) {
  const HubOptions options =
      hub_options_from([](const std::string& name) { return name == "LOCALAPPDATA" ? "/local" : ""; });
  EXPECT_EQ(options.gguf_folders.back().folder, "/local/llama.cpp");
}

}  // namespace
}  // namespace hunch::hub
