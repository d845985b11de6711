#include "runtime/remembered_hashes.h"

#include <fstream>

#include "ring/cluster.h"
#include "runtime/model_hash.h"

namespace hunch::test {
namespace {

class Remembered : public testing::Test {
 protected:
  // Hashes of a file that was written a moment ago are not kept.
  Model open() const {
    Model model(file_);
    const std::chrono::nanoseconds settled(model.parts().version.value().settled);
    EXPECT_TRUE(eventually([&] { return std::chrono::system_clock::now().time_since_epoch() > settled; }));
    return model;
  }

  bool computes(const Model& model, const std::string& name = "a") const {
    bool was_called = false;
    const auto compute = [&] {
      was_called = true;
      return "12ab";
    };
    EXPECT_EQ(RememberedHashes(model, hashes_).get(name, 4, compute), "12ab");
    return was_called;
  }

  std::filesystem::path stored() const { return *std::filesystem::directory_iterator(hashes_); }

  TempDir folder_;
  std::filesystem::path file_ = folder_ / "m";
  std::filesystem::path hashes_ = folder_ / "hashes";
  bool is_copied_ = copy_file(source_path("tests/release/samples/model.gguf"), file_);
};

TEST_F(Remembered, AHashIsComputedOnceAndAgainAfterAnyChange) {
  EXPECT_TRUE(computes(open()));
  EXPECT_TRUE(computes(open(), "b"));
  EXPECT_FALSE(computes(open()));

  const Model before = open();
  const auto written = last_write_time(file_);
  std::fstream(file_).seekp(-1, std::ios::end).put('x');
  last_write_time(file_, written);  // the same size, inode and mtime
  EXPECT_TRUE(computes(open()));
  EXPECT_TRUE(computes(before, "c"));
  EXPECT_TRUE(computes(open(), "c")) << "a model that was opened earlier speaks only for the earlier file";
}

TEST_F(Remembered, ADamagedFileOrAnUnusableFolderCostsOnlyTime) {
  computes(open());
  resize_file(stored(), file_size(stored()) - 1);
  EXPECT_TRUE(computes(open()));
  EXPECT_FALSE(computes(open()));
  hashes_ = file_ / "no folder";
  EXPECT_TRUE(computes(open()));
  EXPECT_TRUE(computes(open()));
}

TEST_F(Remembered, TheStoredSampleAnswersWithoutAReadOfTheModel) {
  const Model model = open();
  const Graph layer = graph_of(*model.parts().architecture, 1);
  const uint64_t hash = hash_of_weights(layer, false);
  RememberedHashes none(model, {});
  ModelPieces fresh(model.parts().file, none);
  uint32_t index = 1;  // each tensor of this model is one piece
  while (!model.parts().file.tensors().at(index - 1).name.starts_with("blk.1.")) ++index;
  const std::string digest = fresh.digest_of(index);

  // The sample describes another copy of the file, so it gets this one's record.
  constexpr RecordFormat kFormat{"hashes", 1};
  computes(model);
  Records records = kFormat.read(source_path("tests/release/samples/hashes.v1"));
  records["file"] = kFormat.read(stored())["file"];
  kFormat.write(stored(), records);

  resize_file(file_, 0);
  RememberedHashes remembered(model, hashes_);
  EXPECT_EQ(hash_of_weights(layer, false, remembered), hash);
  EXPECT_EQ(ModelPieces(model.parts().file, remembered).digest_of(index), digest);
}

}  // namespace
}  // namespace hunch::test
