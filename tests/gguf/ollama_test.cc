// What the Reader makes of Ollama's forms, where no command shows it. tests/cli/test_ollama_forms.py has the rest.

#include <numeric>

#include "gguf/reader.h"
#include "gguf/writer.h"
#include "support/files.h"

namespace hunch::gguf {
namespace {

class OllamaFile : public testing::Test {
 protected:
  // Each tensor counts up from 100 times its place.
  Reader written(const std::string& architecture, const std::vector<TensorInfo>& tensors) {
    keys.set_string("general.architecture", architecture);
    Writer writer(path, keys, tensors);
    for (size_t place = 0; place < tensors.size(); ++place) {
      std::vector<float> values(tensors[place].rows() * tensors[place].width());
      std::iota(values.begin(), values.end(), 100.f * static_cast<float>(place));
      writer.write_rows(values);
    }
    writer.commit();
    return Reader(path);
  }

  test::TempDir folder;
  std::filesystem::path path = folder / "model.gguf";
  Metadata keys;
};

TEST_F(OllamaFile, KeepsTheTensorsForImagesApartAndReadable) {
  const Reader file = written("gemma3", {{"output_norm.weight", TensorType::f32, {2}}, {"v.x", TensorType::f16, {2}}});
  EXPECT_EQ(file.tensors().size(), 1);
  EXPECT_EQ(file.find("v.x"), nullptr);
  ASSERT_EQ(file.other_tensors().size(), 1);
  EXPECT_EQ(file.other_tensors()[0].name, "v.x");
  EXPECT_EQ(file.other_tensors()[0].read_floats(), (std::vector<float>{100, 101}));
}

TEST_F(OllamaFile, AComputedTensorCanBeReadFromAnyByteAndNoticesAChangedFile) {
  keys.set_u32("qwen35moe.block_count", 1);
  const Reader file = written("qwen35moe", {{"mtp.layers.0.mlp.experts.1.up_proj.weight", TensorType::f32, {2, 2}},
                                            {"mtp.layers.0.mlp.experts.0.up_proj.weight", TensorType::f32, {2, 2}},
                                            {"v.x", TensorType::f32, {1}}});
  const Tensor* experts = file.find("blk.1.ffn_up_exps.weight");
  ASSERT_NE(experts, nullptr);
  EXPECT_EQ(experts->read_floats(), (std::vector<float>{100, 101, 102, 103, 0, 1, 2, 3}));
  EXPECT_EQ(experts->slice(1, 2).read_floats(), (std::vector<float>{102, 103, 0, 1}));
  std::vector<float> across(4);
  experts->file->read(experts->offset + 3 * sizeof(float), std::as_writable_bytes(std::span(across)));
  EXPECT_EQ(across, (std::vector<float>{103, 0, 1, 2}));

  test::write_file(path, "other");
  EXPECT_TRUE(experts->file->has_changed());
  EXPECT_THROW(experts->read_floats(), Error);
}

}  // namespace
}  // namespace hunch::gguf
