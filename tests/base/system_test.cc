#include "base/system.h"

#include <fmt/core.h>

#include "support/files.h"

namespace hunch::test {
namespace {

// 4 cores with 2 hyperthreads each, 8 GB free and no swap.
class Machine : public testing::Test {
 protected:
  Machine() {
    for (int cpu = 0; cpu < 8; ++cpu)
      write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            fmt::format("{},{}\n", cpu % 4, cpu % 4 + 4));
    write("proc/meminfo", "MemTotal: 16000000 kB\nMemAvailable:    8000000 kB\nSwapFree: 0 kB\n");
  }

  void write(const std::string& name, const std::string& text) { write_file(root / name, text); }
  std::pair<int, int> processors(const std::vector<int>& allowed = {0, 1, 2, 3, 4, 5, 6, 7}) {
    const auto [cores, logical] = os::usable_processors(root.path(), allowed);
    return {cores, logical};
  }

  TempDir root;
};

TEST_F(Machine, CountsTheCoresWithinTheAffinity) {
  EXPECT_EQ(processors(), std::pair(4, 8));
  EXPECT_EQ(processors({0, 4, 1}), std::pair(2, 3));
  EXPECT_EQ(processors({20, 21}), std::pair(2, 2)) << "without a topology";
}

TEST_F(Machine, ObeysTheTightestQuotaAboveItsGroup) {
  write("proc/self/cgroup", "0::/slice/unit\n");
  write("sys/fs/cgroup/slice/unit/cpu.max", "max 100000\n");
  EXPECT_EQ(processors(), std::pair(4, 8));
  write("sys/fs/cgroup/slice/cpu.max", "350000 100000\n");
  EXPECT_EQ(processors(), std::pair(3, 3));
  write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(processors(), std::pair(1, 1));
}

TEST_F(Machine, ObeysVersionOneGroups) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(processors(), std::pair(4, 8));
  EXPECT_EQ(os::available_memory(root.path()), 8'192'000'000);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 1000\n");
  EXPECT_EQ(processors(), std::pair(2, 2));
  EXPECT_EQ(os::available_memory(root.path()), 2000);
}

TEST_F(Machine, CountsCachedFilesAndSwapAsAvailable) {
  write("proc/meminfo", "MemAvailable: 1000 kB\nSwapFree: 24 kB\n");
  EXPECT_EQ(os::available_memory(root.path()), 1 << 20);
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/memory.max", "500000\n");
  write("sys/fs/cgroup/memory.swap.max", "0\n");
  write("sys/fs/cgroup/memory.stat", "anon 100000\nfile 390000\n");
  EXPECT_EQ(os::available_memory(root.path()), 400000);
  EXPECT_EQ(os::available_memory(root / "elsewhere"), std::nullopt);
}

}  // namespace
}  // namespace hunch::test
