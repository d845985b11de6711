#include "base/file.h"

#include <array>
#include <fstream>
#include <future>
#include <random>

#include "base/checksum.h"
#include "base/verified_file.h"
#include "support/files.h"

namespace hunch {
namespace {

class CheckedReads : public testing::Test {
 protected:
  static constexpr size_t kSize = 40 * BlockChecksums::kBlockBytes + 123;

  CheckedReads() {
    for (char& byte : bytes) byte = static_cast<char>(random());
    test::write_file(path, bytes);
  }

  static std::string read(const InputFile& file, size_t offset = 0, size_t count = kSize) {
    std::string text(count, '\0');
    file.read(offset, std::as_writable_bytes(std::span(text)));
    return text;
  }

  // In place, and with its time put back.
  void damage(size_t offset) const {
    const auto time = last_write_time(path);
    std::fstream(path).seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(bytes[offset] ^ 1));
    last_write_time(path, time);
  }

  void replace(std::string_view contents) const {
    test::write_file(dir / "new", contents);
    rename(dir / "new", path);
  }

  VerifiedFile verified(const std::string& restored) {
    return {path, BlockChecksums(InputFile(path)), [this, restored] {
              ++restorations;
              replace(restored);
              return BlockChecksums(InputFile(path));
            }};
  }

  test::TempDir dir;
  const std::filesystem::path path = dir / "file";
  std::mt19937 random{1};
  std::string bytes = std::string(kSize, '\0');
  int restorations = 0;
};

TEST_F(CheckedReads, FailOnceTheFileIsWrittenOrCut) {
  const InputFile written(path);
  EXPECT_FALSE(written.has_changed());
  damage(kSize - 1);
  EXPECT_TRUE(written.has_changed());
  EXPECT_THAT([&] { read(written, 0, 1); }, test::FailsWith("has changed since it was opened"));

  const InputFile cut(path);
  resize_file(path, 10);
  EXPECT_THAT([&] { read(cut); }, test::FailsWith("has changed since it was opened"));
}

TEST_F(CheckedReads, GiveTheOldBytesOfAFileThatIsDeletedOrReplaced) {
  const InputFile file(path);
  remove(path);
  EXPECT_FALSE(file.has_changed());
  replace("other");
  EXPECT_TRUE(file.has_changed());
  EXPECT_TRUE(read(file) == bytes);
}

TEST_F(CheckedReads, NoticeALinkThatLeadsElsewhere) {
  create_symlink(path, dir / "link");
  const InputFile file(dir / "link");
  test::write_file(dir / "other", bytes);
  remove(dir / "link");
  create_symlink(dir / "other", dir / "link");
  EXPECT_TRUE(file.has_changed());
}

TEST_F(CheckedReads, NeverGiveADamagedByte) {
  for (int round = 0; round < 60; ++round) {
    const VerifiedFile file = verified(bytes);
    const size_t offset = random() % kSize, count = 1 + random() % std::min<size_t>(kSize - offset, 4 << round % 20);
    restorations = 0;
    ASSERT_TRUE(read(file, offset, count) == bytes.substr(offset, count));
    ASSERT_EQ(restorations, 0);
    damage(std::array{offset, offset + count - 1, offset + random() % count}[round % 3]);
    ASSERT_TRUE(read(file, offset, count) == bytes.substr(offset, count)) << offset << " " << count;
    ASSERT_EQ(restorations, 1);
    ASSERT_FALSE(file.has_changed());
  }
}

TEST_F(CheckedReads, RestoreACutFileOnceForAllThreads) {
  const VerifiedFile file = verified(bytes);
  resize_file(path, kSize - 1);
  std::array<std::future<std::string>, 4> reads;
  for (auto& each : reads) each = std::async(std::launch::async, [&] { return read(file); });
  for (auto& each : reads) EXPECT_TRUE(each.get() == bytes);
  EXPECT_EQ(restorations, 1);
}

TEST_F(CheckedReads, FailIfTheRestoredFileIsAnotherOne) {
  const VerifiedFile file = verified("other" + bytes.substr(5));
  damage(kSize / 2);
  for (int i = 0; i < 2; ++i) EXPECT_THAT([&] { read(file); }, test::FailsWith("has changed since it was opened"));
  EXPECT_EQ(restorations, 1);
  EXPECT_TRUE(file.has_changed());
}

TEST_F(CheckedReads, HaveChecksumsThatAreTheSameEverywhere) {
  EXPECT_EQ(checksum({}), 0x2d06800538d394c2);  // XXH3's published value
  const BlockChecksums checksums{InputFile(path)};
  checksums.save(dir / "table");
  EXPECT_TRUE(BlockChecksums::load(dir / "table") == checksums);
  EXPECT_EQ(checksums.file_size(), kSize);
}

}  // namespace
}  // namespace hunch
