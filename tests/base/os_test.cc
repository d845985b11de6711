// The system layer. These tests are for POSIX and Windows alike.

#include <array>
#include <cerrno>
#include <cfenv>
#include <cmath>
#include <thread>

#include "base/address.h"
#include "base/buffer.h"
#include "base/file_names.h"
#include "base/network_paths.h"
#include "base/os/attributes.h"
#include "base/os/calendar.h"
#include "base/os/files.h"
#include "base/os/memory.h"
#include "base/os/network.h"
#include "base/os/process.h"
#include "base/system.h"
#include "support/files.h"

namespace hunch {
namespace {

void put_file(const std::filesystem::path& path, std::string_view bytes, Readers readers = Readers::all) {
  OutputFile file(path, readers);
  file.write(bytes);
  file.commit();
}

std::string bytes_at(const InputFile& file, uint64_t offset, size_t size) {
  std::string text(size, '\0');
  file.read_unchecked(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST(Os, KeepsBytesAndNamesAsTheyAre) {
  const test::TempDir dir;
  const std::string name = "модель 模型 🦙", bytes("a\r\n\n\x1a\0b", 7);
  put_file(dir / name, bytes, Readers::owner);
  EXPECT_EQ(read_file(dir / name, 100), bytes);
  EXPECT_EQ(std::filesystem::directory_iterator(dir.path())->path().filename().string(), name);
  const int64_t written = FileState::of(dir / name).value_or(FileState()).written;
  EXPECT_NEAR(written / 1e9, std::time(nullptr), 3600);
  EXPECT_THAT([&] { InputFile(dir / "absent"); }, test::FailsWith("No such file"));
  EXPECT_THAT([&] { InputFile(dir.path()); }, test::FailsWith("not a regular file"));

  const std::filesystem::path deep = dir / std::string(250, 'x');
  put_file(deep, "far");
  EXPECT_EQ(read_file(deep, 100), "far");
  EXPECT_TRUE(os::delete_file(deep));
}

TEST(Os, ReplacesAnOpenFileAndLeavesNoUnfinishedOne) {
  const test::TempDir dir;
  OutputFile(dir / "dropped").write("x");
  EXPECT_TRUE(std::filesystem::directory_iterator(dir.path()) == std::filesystem::directory_iterator());
  put_file(dir / "f", "old");
  const InputFile old(dir / "f");
  EXPECT_FALSE(old.has_changed());
  put_file(dir / "f", "new");
  EXPECT_EQ(bytes_at(old, 0, 3), "old");
  EXPECT_EQ(read_file(dir / "f", 100), "new");
  EXPECT_TRUE(old.has_changed());
}

TEST(Os, ReadsBeyond4GiBFromManyThreads) {
  constexpr uint64_t kFar = uint64_t{1} << 32;
  const test::TempDir dir;
  write_all(os::open_file(dir / "f", os::Access::write).get(), "f", "0123", kFar);
  const InputFile file(dir / "f");
  std::array<std::string, 4> digits;
  {
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) threads[i] = std::jthread([&, i] { digits[i] = bytes_at(file, kFar + i, 1); });
  }
  EXPECT_THAT(digits, testing::ElementsAre("0", "1", "2", "3"));
  EXPECT_THAT([&] { bytes_at(file, kFar + 3, 2); }, test::FailsWith("truncated"));
  const Buffer room(InputFile::room_for(1));
  EXPECT_EQ(file.read_uncached(kFar + 2, 1, {room.data(), room.size()})[0], std::byte{'2'});
  EXPECT_TRUE(os::resize(os::open_file(dir / "f", os::Access::write).get(), 5));
  EXPECT_TRUE(file.has_changed());
}

TEST(Os, LocksExcludeWritersAndNotReaders) {
  const test::TempDir dir;
  for (const auto& [access, kind] :
       {std::pair(os::Access::append, os::Lock::writer), {os::Access::lock_file, os::Lock::now}}) {
    Descriptor first = os::open_file(dir / "f", access);
    const Descriptor second = os::open_file(dir / "f", access);
    ASSERT_TRUE(os::lock(first.get(), kind));
    const bool is_refused = !os::lock(second.get(), kind) && errno == EWOULDBLOCK;
    EXPECT_TRUE(is_refused);
    if (kind == os::Lock::writer) {
      write_all(first.get(), "f", "a");
      write_all(second.get(), "f", "b");
      EXPECT_EQ(read_file(dir / "f", 100), "ab");
    }
    first = Descriptor();
    EXPECT_TRUE(os::lock(second.get(), kind));
  }
}

TEST(Os, ClaimsOnlyFolders) {
  const test::TempDir dir;
  os::make_private_folder(dir / "own");
  EXPECT_TRUE(os::claim_folder(dir / "own"));
  EXPECT_TRUE(os::can_list_and_write_in(dir / "own"));
  put_file(dir / "own/f", "");
  EXPECT_FALSE(os::claim_folder(dir / "own/f"));
  EXPECT_FALSE(os::claim_folder(dir / "absent"));
  EXPECT_FALSE(os::can_write_in(dir / "absent"));
}

TEST(Os, KnowsWhichNamesWindowsAllows) {
  for (const char* name : {"c:x", "a?", "a.", "a ", "NUL", "com1.gguf", "aux .x", "\xff"}) {
    EXPECT_FALSE(is_file_name(name, os::Naming::windows)) << name;
    EXPECT_TRUE(is_file_name(name, os::Naming::posix)) << name;
  }
  for (const char* name : {"config.json", "com10", "模型", ".x"}) EXPECT_TRUE(is_file_name(name, os::Naming::windows));
  EXPECT_EQ(as_file_name_start("a/b:Q4", os::Naming::windows), "a-b-Q4");
  EXPECT_EQ(as_file_name_start("a/b:Q4", os::Naming::posix), "a-b:Q4");
}

TEST(Os, KnowsWhichPathsLeadToOtherHosts) {
  for (const char* path : {R"(\\host\share)", "//host/share", R"(/\host/a)", R"(\\?\UNC\host)", R"(\??\UNC\host)"}) {
    EXPECT_TRUE(is_network_path(path, os::Naming::windows)) << path;
    EXPECT_FALSE(is_network_path(path, os::Naming::posix)) << path;
  }
  for (const char* path : {"", "/", R"(\a)", R"(C:\\a)", "hf://a/b", "a//b"})
    EXPECT_FALSE(is_network_path(path, os::Naming::windows)) << path;
}

TEST(Os, KeepsTimesFinerThanASecond) {
  const test::TempDir dir;
  EXPECT_EQ(os::time_written(dir / "f"), std::filesystem::file_time_type::min());
  put_file(dir / "f", "");
  const auto time =
      std::chrono::floor<std::chrono::seconds>(os::time_written(dir / "f")) - std::chrono::milliseconds(3);
  EXPECT_LT(std::chrono::abs(time - std::chrono::file_clock::now()), std::chrono::hours(1));
  os::set_time_written(dir / "f", time);
  EXPECT_EQ(os::time_written(dir / "f"), time);
}

TEST(Os, HandsPermissionsOnAndDeletesWhatIsReadOnly) {
  const test::TempDir dir;
  put_file(dir / "private", "", Readers::owner);
  test::write_file(dir / "f", "");
  permissions(dir / "f", std::filesystem::perms::others_read, std::filesystem::perm_options::add);
  ASSERT_NE(os::permissions_of(dir / "private"), os::permissions_of(dir / "f"));
  os::set_permissions(dir / "private", os::permissions_of(dir / "f"));
  EXPECT_EQ(os::permissions_of(dir / "private"), os::permissions_of(dir / "f"));
  permissions(dir / "f", std::filesystem::perms::owner_read);
  EXPECT_TRUE(os::delete_file(dir / "f"));
  EXPECT_FALSE(os::delete_file(dir / "f"));
  EXPECT_EQ(errno, ENOENT);
}

TEST(Os, ResetsAndRestoresTheRounding) {
  const volatile float one = 1, tiny = 0x1p-80f;
  std::fenv_t upward;
  std::fesetround(FE_UPWARD);
  std::fegetenv(&upward);
  std::fesetenv(FE_DFL_ENV);
  const volatile float by_default = one + tiny;
  std::fesetenv(&upward);
  const volatile float restored = one + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(by_default, 1);
  EXPECT_GT(restored, 1);
}

TEST(Os, FormatsTimesAsGlibcDoes) {
  std::tm time{.tm_sec = 2, .tm_min = 5, .tm_hour = 9, .tm_mday = 7, .tm_mon = 2, .tm_year = 126};
  EXPECT_EQ(os::from_utc(time), 1'772'874'302);
  EXPECT_EQ(os::format_time("%A %-d|%e|%^b %F %T %j %l%P %% %q%", time, 100),
            "Saturday 7| 7|MAR 2026-03-07 09:05:02 066  9am % %q%");
  EXPECT_EQ(os::format_time("%Y", time, 3), std::nullopt);
  EXPECT_EQ(os::utc_time(-1).tm_year, 69);
}

TEST(Os, MultipliesAndAddsWithOneRounding) {
  volatile float a = 0x1.001p0f, tiny = 0x1p-80f;  // a * a is halfway between two floats
  EXPECT_EQ(std::fma(a, a, tiny), 0x1.002002p0f);
  EXPECT_EQ(std::fma(a, a, -tiny), 0x1.002p0f);
  EXPECT_EQ(std::fma(-a, a, -tiny), -0x1.002002p0f);
  EXPECT_EQ(std::fma(a, a, -0x1.002p0f), 0x1p-24f);
}

TEST(Os, AnswersForTheMachineAndTheProcess) {
  EXPECT_GE(os::usable_processors().logical, os::usable_processors().cores);
  EXPECT_GT(os::available_memory(), 0);
  EXPECT_TRUE(is_regular_file(os::program_path()));
  EXPECT_EQ(os::own_library(), "");
  os::set_variable("HUNCH_OS_TEST", "é🦙");
  EXPECT_EQ(os::variable("HUNCH_OS_TEST"), "é🦙");
  os::set_variable("HUNCH_OS_TEST", std::nullopt);
  EXPECT_EQ(os::variable("HUNCH_OS_TEST"), std::nullopt);
  EXPECT_EQ(os::run_program({"hunch-has-no-such-program"}), -1);
  EXPECT_THAT(os::addresses_of("127.0.0.1"), testing::ElementsAre("127.0.0.1"));
  EXPECT_TRUE(is_loopback_address("::ffff:127.1.2.3"));
  EXPECT_FALSE(is_loopback_address("::2"));
}

TEST(Os, WakesAWaitingThread) {
  std::atomic<uint32_t> counter = 0;
  std::thread waiter([&] {
    while (counter == 0) os::wait_for_change(counter, 0);
    ++counter;
  });
  ++counter;
  os::wake_all(counter);
  waiter.join();
  EXPECT_EQ(counter, 2);
}

TEST(Os, FindsBytes) {
  const std::string part = std::string(20, 'a') + 'b';
  EXPECT_EQ(os::find_bytes(std::string(30, 'a') + "bc", part), 10);
  EXPECT_EQ(os::find_bytes(std::string(30, 'a'), part), std::string_view::npos);
}

}  // namespace
}  // namespace hunch
