#include "runtime/verdict_store.h"

#include <atomic>
#include <thread>

#include "hub/files.h"
#include "support/files.h"

namespace hunch::test {
namespace {

using namespace std::chrono_literals;

// The process remembers verdicts, so each test has keys of its own.
class Verdicts : public testing::Test {
 protected:
  struct Crash {};

  VerdictStore::Trial giving(bool has_passed) {
    return [this, has_passed](const std::function<void()>& on_start) {
      on_start();
      ++trials;
      return Verdict{has_passed, "was tried"};
    };
  }

  // Leaves only the file, as a process that dies does.
  void crash() const {
    EXPECT_THROW(store.obtain([](const std::function<void()>& on_start) -> std::optional<Verdict> {
      on_start();
      throw Crash();
    }),
                 Crash);
  }

  std::filesystem::path file() const {
    for (const auto& entry : std::filesystem::directory_iterator(folder / "devices")) {
      if (entry.path().extension() == ".v1") return entry.path();
    }
    return {};
  }

  void age(std::chrono::minutes time) const { last_write_time(file(), last_write_time(file()) - time); }

  const TempDir folder;
  const std::string key = folder.path().string();
  const VerdictStore store{folder.path(), key};
  std::atomic<int> trials = 0;
};

TEST_F(Verdicts, AreRememberedByKeyEvenWithoutAFolder) {
  const VerdictStore first({}, key + "a"), second({}, key + "b");
  EXPECT_FALSE(first.find());
  EXPECT_FALSE(first.obtain(giving(false)).value().has_passed);
  EXPECT_FALSE(VerdictStore({}, key + "a").obtain(giving(true)).value().has_passed);
  EXPECT_FALSE(second.find());
  EXPECT_TRUE(second.obtain(giving(true)).value().has_passed);
  EXPECT_EQ(second.find().value().finding, "was tried");
  EXPECT_EQ(trials, 2);
}

TEST_F(Verdicts, ACrashIsAFailureThatLastsLongerEachTime) {
  for (const std::chrono::minutes life : {10min, 24 * 60min, 7 * 24 * 60min, 7 * 24 * 60min}) {
    crash();
    age(life - 2min);
    const Verdict verdict = store.find().value();
    EXPECT_FALSE(verdict.has_passed);
    EXPECT_THAT(verdict.finding, testing::HasSubstr("did not finish"));
    age(3min);
    EXPECT_FALSE(store.find());
  }
  EXPECT_TRUE(store.obtain(giving(true)).value().has_passed);
}

TEST_F(Verdicts, NoTrialFollowsACrashAtOnce) {
  crash();
  EXPECT_FALSE(store.obtain(giving(true)).value().has_passed);
  EXPECT_EQ(trials, 0);
}

TEST_F(Verdicts, ARunningTrialIsNoCrash) {
  EXPECT_TRUE(store.obtain([&](const std::function<void()>& on_start) {
    on_start();
    EXPECT_FALSE(store.find());
    return Verdict{true, "was tried"};
  }));
}

TEST_F(Verdicts, AWaitForAnotherTrialIsLogged) {
  auto lock = std::make_unique<hub::FileLock>(folder / "devices/lock", "", Reporter());
  std::string log;
  store.obtain(giving(true), [&](std::string_view line) {
    log += line;
    lock.reset();
  });
  EXPECT_EQ(log, "Waiting for another process to try a device");
}

TEST_F(Verdicts, ATrialThatCannotRunLeavesNone) {
  EXPECT_FALSE(store.obtain([](const std::function<void()>&) { return std::nullopt; }));
  EXPECT_FALSE(store.find());
}

TEST_F(Verdicts, AFileThatIsDamagedOrFromTheFutureIsIgnored) {
  crash();
  age(-24h);
  EXPECT_FALSE(store.find());
  write_file(file(), "hunch device-verdict 1\nand so on");
  EXPECT_FALSE(store.find());
  EXPECT_TRUE(store.obtain(giving(true)).value().has_passed);
}

TEST_F(Verdicts, AFolderThatCannotBeWrittenIsNoError) {
  write_file(folder / "devices", "a file in its place");
  EXPECT_TRUE(store.obtain(giving(true)).value().has_passed);
  EXPECT_TRUE(store.find());
}

TEST_F(Verdicts, ThreadsShareOneTrial) {
  const auto obtain = [&] { EXPECT_TRUE(store.obtain(giving(true)).value().has_passed); };
  std::thread other(obtain);
  obtain();
  other.join();
  EXPECT_EQ(trials, 1);
}

}  // namespace
}  // namespace hunch::test
