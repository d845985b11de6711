#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "gguf/reader.h"
#include "gguf/writer.h"
#include "support/files.h"

namespace hunch::gguf {
namespace {

using test::FailsWith;

std::vector<float> ramp(size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), -5.f);
  return values;
}

template <class T>
std::string patched(std::string bytes, size_t offset, T value) {
  std::memcpy(&bytes.at(offset), &value, sizeof value);
  return bytes;
}

// A small file whose last byte belongs to a tensor.
class GgufFile : public testing::Test {
 protected:
  GgufFile() {
    metadata.set_string("key.a", "text");
    metadata.set_strings("key.b", {"", "Ġword", std::string("\0", 1)});
    metadata.set_i32s("numbers", {-1, 0, INT32_MAX});
    metadata.set_f32("real", 0.25f);
    Writer writer(path, metadata, {{"first", TensorType::q8_0, {32, 2}}, {"other", TensorType::f32, {32}}});
    writer.write_rows(ramp(64));
    writer.write_rows(ramp(32));
    writer.commit();
    bytes = read_file(path, 1 << 20);
  }

  auto opening(const std::string& contents) {
    test::write_file(path, contents);
    return [this] { const Reader reader(path); };
  }
  size_t after(std::string_view name) const { return bytes.find(name) + name.size(); }

  // From the end of the name of the matrix.
  static constexpr size_t kShape = 4;
  static constexpr size_t kType = kShape + 16;
  static constexpr size_t kOffset = kType + 4;

  test::TempDir dir;
  const std::filesystem::path path = dir / "small.gguf";
  Metadata metadata;
  std::string bytes;
};

TEST_F(GgufFile, RoundTripsEveryValueType) {
  const std::map<ValueType, int64_t> extremes = {
      {ValueType::u8, UINT8_MAX},  {ValueType::i8, INT8_MIN},    {ValueType::u16, UINT16_MAX},
      {ValueType::i16, INT16_MIN}, {ValueType::u32, UINT32_MAX}, {ValueType::i32, INT32_MIN},
      {ValueType::u64, INT64_MAX}, {ValueType::i64, INT64_MIN},  {ValueType::boolean, 1}};
  for (const auto& [type, value] : extremes) {
    const std::string id = std::to_string(static_cast<int>(type));
    metadata.set("scalar" + id, {type, false, Value::Integers{value}});
    metadata.set("list" + id, {type, true, Value::Integers{0, value}});
  }
  metadata.set("doubles", {ValueType::f64, true, Value::Reals{0.1, -1e300}});
  metadata.set_strings("empty", {});
  metadata.set_strings("past the read buffer", {std::string(300000, 'x'), "y"});
  Writer(path, metadata, {}).commit();
  EXPECT_TRUE(Reader(path).metadata().entries() == metadata.entries());
}

TEST_F(GgufFile, ReadsQ8MatricesAsQ5WithinALevel) {
  constexpr int kWidth = 64;
  std::mt19937 random(5);
  std::vector<float> weights(size_t{kWidth} * 40);
  std::ranges::generate(weights, [&] { return std::normal_distribution<float>()(random); });
  std::fill_n(weights.begin(), kQuantBlock, 0);
  Writer writer(path, metadata, {{"matrix", TensorType::q8_0, {kWidth, 40}}, {"gain", TensorType::f32, {32}}});
  writer.write_rows(weights);
  writer.write_rows(ramp(32));
  writer.commit();

  const Reader wide(path);
  const Reader narrow = wide.narrowed();
  EXPECT_EQ(narrow.find("gain")->read_floats(), ramp(32));
  ASSERT_EQ(narrow.find("matrix")->type, TensorType::q5_0);
  const std::vector<float> before = wide.find("matrix")->read_floats();
  const std::vector<float> after = narrow.find("matrix")->read_floats();
  for (size_t start = 0; start < before.size(); start += kQuantBlock) {
    float level = 0;
    for (size_t i = start; i < start + kQuantBlock; ++i) level = std::max(level, std::abs(before[i]) / 16);
    // Rounding moves a weight by half a level. Only one that mirrors the extreme can be clipped, by up to a whole one.
    for (size_t i = start; i < start + kQuantBlock; ++i)
      ASSERT_LE(std::abs(after[i] - before[i]), (std::abs(before[i]) > 15 * level ? 1.02f : 0.52f) * level) << i;
  }
  EXPECT_EQ(narrow.find("matrix")->slice(39, 1).read_floats(), std::vector(after.end() - kWidth, after.end()));
}

TEST_F(GgufFile, RoundTripsTensorsAtTheStatedAlignment) {
  metadata.set_u32("general.alignment", 256);
  const std::vector<float> values = ramp(30);
  Writer writer(path, metadata, {{"cube", TensorType::f16, {5, 3, 2}}, {"row", TensorType::bf16, {30}}});
  writer.write_rows(std::span(values).first(10));
  writer.write_rows(std::span(values).subspan(10));
  writer.write_rows(values);
  writer.commit();

  const Reader reader(path);
  ASSERT_EQ(reader.tensors().size(), 2);
  for (const Tensor& tensor : reader.tensors()) {
    EXPECT_EQ(tensor.offset % 256, 0);
    EXPECT_EQ(tensor.read_floats(), values);
  }
  EXPECT_THAT(reader.find("cube")->shape, testing::ElementsAre(5, 3, 2));
  EXPECT_EQ(reader.find("absent"), nullptr);
}

TEST_F(GgufFile, AnUnfinishedWriterLeavesTheOldFile) {
  Writer(path, metadata, {{"row", TensorType::f32, {4, 2}}}).write_rows(ramp(4));
  EXPECT_EQ(read_file(path, 1 << 20), bytes);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 1);
}

TEST_F(GgufFile, GettersCheckKindAndRange) {
  metadata.set_u32("count", 7);
  EXPECT_EQ(metadata.real("count"), 7);
  EXPECT_EQ(metadata.integer("absent"), std::nullopt);
  EXPECT_EQ(metadata.bounded("absent", 1, 9, 3), 3);
  EXPECT_THAT([&] { metadata.bounded("absent", 1, 9); }, FailsWith("lacks absent"));
  EXPECT_THAT([&] { metadata.bounded("count", 1, 6); }, FailsWith("outside the range"));
  EXPECT_THAT([&] { metadata.integer("numbers"); }, FailsWith("not an integer"));
  EXPECT_THAT([&] { metadata.strings("key.a"); }, FailsWith("not a list of strings"));
}

TEST_F(GgufFile, RefusesEveryTruncation) {
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT(opening(bytes.substr(0, size)), FailsWith(size < 4 ? "not a GGUF file" : "is truncated")) << size;
  }
}

TEST_F(GgufFile, NoticesAFileCutAfterOpening) {
  const Reader reader(path);
  std::filesystem::resize_file(path, bytes.size() - 1);
  EXPECT_THAT([&] { reader.find("other")->read_floats(); }, FailsWith("has changed since it was opened"));
}

TEST_F(GgufFile, RefusesForeignFiles) {
  EXPECT_THAT(opening("<!DOCTYPE html><html></html>"), FailsWith("not a GGUF file"));
  EXPECT_THAT(opening(patched<uint32_t>(bytes, 4, 1)), FailsWith("GGUF version 1"));
  EXPECT_THAT(opening(patched<uint32_t>(bytes, 4, 3 << 24)), FailsWith("little-endian"));
  EXPECT_THAT([&] { const Reader reader(dir.path()); }, FailsWith("not a regular file"));
  EXPECT_THAT([&] { const Reader reader(dir / "absent"); }, FailsWith("No such file"));
  EXPECT_NO_THROW(opening(patched<uint32_t>(bytes, 4, 2))());
}

TEST_F(GgufFile, RefusesHugeClaims) {
  const std::vector<std::pair<size_t, std::string>> fields = {{8, "tensors"},
                                                              {16, "keys"},
                                                              {24, "bytes in a string"},
                                                              {after("key.a") + 4, "bytes in a string"},
                                                              {after("key.b") + 8, "items in a list"},
                                                              {after("first") + kShape, "a dimension of"},
                                                              {after("first") + kShape + 8, "a dimension of"},
                                                              {after("first") + kOffset, "past the end"}};
  for (const auto& [offset, cause] : fields) {
    for (const uint64_t claim : {uint64_t{1} << 41, uint64_t{1} << 63, UINT64_MAX}) {
      EXPECT_THAT(opening(patched(bytes, offset, claim)), FailsWith(cause)) << offset << ' ' << claim;
    }
  }
}

TEST_F(GgufFile, NamesUnknownTypes) {
  EXPECT_THAT(opening(patched<uint32_t>(bytes, after("first") + kType, 34)), FailsWith("first as TQ1_0"));
  EXPECT_THAT(opening(patched<uint32_t>(bytes, after("first") + kType, 999)), FailsWith("first as type 999"));
  EXPECT_THAT(opening(patched<uint32_t>(bytes, after("key.a"), 13)), FailsWith("unknown value type 13"));
}

TEST_F(GgufFile, RefusesInconsistentHeaders) {
  EXPECT_THAT(opening(patched(bytes, after("key.b") - 1, 'a')), FailsWith("key key.a twice"));
  EXPECT_THAT(opening(std::string(bytes).replace(bytes.find("other"), 5, "first")), FailsWith("tensor first twice"));
  EXPECT_THAT(opening(patched<uint32_t>(bytes, after("first"), 5)), FailsWith("5 dimensions"));
  EXPECT_THAT(opening(patched<uint64_t>(bytes, after("first") + kShape, 0)), FailsWith("a dimension of 0"));
  EXPECT_THAT(opening(patched<uint64_t>(bytes, after("first") + kShape, 31)), FailsWith("not whole Q8_0 blocks"));
  EXPECT_THAT(opening(patched<uint64_t>(bytes, after("first") + kShape + 8, 5)), FailsWith("overlap"));
}

TEST_F(GgufFile, AMutatedFileIsRefusedOrWhollyReadable) {
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kRounds = 3000;
  for (int round = 0; round < kRounds; ++round) {
    std::string mutated = bytes;
    for (int edits = 1 + round % 3; edits > 0; --edits)
      mutated[random() % mutated.size()] = static_cast<char>(random());
    test::write_file(path, mutated);
    std::optional<Reader> reader;
    try {
      reader.emplace(path);
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    for (const Tensor& tensor : reader->tensors()) ASSERT_NO_THROW(tensor.read_floats()) << round;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kRounds);
}

}  // namespace
}  // namespace hunch::gguf
