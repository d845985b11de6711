#include "hub/fixture.h"

namespace hunch::test {
namespace {

class SharedStore : public HubFixture {
 protected:
  static constexpr uint64_t kBytes = 5000;

  SharedStore() {
    create_directories(payload.parent_path());
    write_file(options.hub_cache / "blobs/.huggingface-shared-blobs", "1\n");
    write_file(payload, std::string(kBytes, 'w'));
    write_file(payload.string() + ".refs", "");  // only a hint
  }

  // As huggingface_hub links it. Returns the snapshot's link.
  std::filesystem::path add(const std::string& repository, const std::string& file = "m-Q8_0.gguf") const {
    const std::filesystem::path folder = options.hub_cache / repository;
    const std::filesystem::path blob = folder / "blobs" / std::string(64, 'e');
    std::filesystem::path link = folder / "snapshots" / std::string(40, 'c') / file;
    for (const auto& [from, to] : {std::pair(blob, payload), {link, blob}}) {
      create_directories(from.parent_path());
      if (!exists(from)) create_symlink(to.lexically_relative(from.parent_path()), from);
    }
    return link;
  }

  // Removes each of the models, which all need the payload.
  void expect_freed_with_the_last(size_t count) {
    for (; count > 0; --count) {
      const std::vector<StoredModel> models = list_models(options);
      ASSERT_EQ(models.size(), count);
      for (const StoredModel& each : models) {
        EXPECT_EQ(each.bytes(), kBytes);
        EXPECT_EQ(each.freed_bytes(), count == 1 ? kBytes : 0);
        EXPECT_EQ(file_size(each.gguf_file), kBytes);
      }
      remove_model(models[0], options);
    }
    EXPECT_FALSE(exists(payload));
    EXPECT_FALSE(std::filesystem::exists(payload.string() + ".refs"));
  }

  const std::filesystem::path payload = options.hub_cache / "blobs/ab" / ("ab" + std::string(62, '0'));
};

TEST_F(SharedStore, CountsForEachModelAndGoesWithTheLast) {
  add("models--a--one");
  add("models--a--two");
  add("models--a--two", "m-Q4_0.gguf");
  expect_freed_with_the_last(3);
}

TEST_F(SharedStore, StaysForADataset) {
  add("models--a--one");
  const std::filesystem::path other = add("datasets--a--data");
  remove_model(list_models(options).at(0), options);
  EXPECT_THAT(list_models(options), testing::IsEmpty());
  EXPECT_EQ(file_size(other), kBytes);
}

TEST_F(SharedStore, StaysForARepositoryThatCameAfterTheListing) {
  add("models--a--one");
  const StoredModel listed = list_models(options).at(0);
  const std::filesystem::path other = add("models--a--two");
  remove_model(listed, options);
  EXPECT_EQ(file_size(other), kBytes);
}

TEST_F(SharedStore, StaysForAnotherProgramsLink) {
  options.gguf_folders = {{"LM Studio", dir / "studio"}};
  create_directories(dir / "studio");
  create_symlink(add("models--z--one"), dir / "studio/linked.gguf");
  remove_model(list_models(options).at(1), options);
  expect_freed_with_the_last(2);
}

}  // namespace
}  // namespace hunch::test
