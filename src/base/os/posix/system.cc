#include "base/system.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#endif

#ifdef __APPLE__
#include <malloc/malloc.h>
#else
#include <malloc.h>
#endif

namespace hunch::os {
namespace {

using std::filesystem::path;

// The number at this place among a file's words. Nothing for a missing file, "max" or -1.
std::optional<int64_t> number_in(const path& file, int place = 0) {
  std::ifstream in(file);
  int64_t number = 0;
  for (int i = 0; i <= place; ++i) in >> number;
  return in && number >= 0 ? std::optional(number) : std::nullopt;
}

// The number on the line that starts with the word `key`.
std::optional<int64_t> entry_in(const path& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    std::istringstream words(line);
    std::string first;
    int64_t number = 0;
    if (words >> first >> number && first == key) return number;
  }
  return std::nullopt;
}

// The folders of this process's control group and of all above it, each of which may set a limit. In version 1 each
// controller has a tree of its own.
std::vector<path> control_groups(const path& root, const std::string& controller) {
  std::vector<path> folders;
  std::ifstream in(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(in, id, ':') && std::getline(in, controllers, ':') && std::getline(in, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const path& name : path(group).relative_path()) folders.push_back(folders.back() / name);
  }
  return folders;
}

void lower(std::optional<uint64_t>& bound, int64_t value) {
  bound = std::min<uint64_t>(bound.value_or(UINT64_MAX), std::max<int64_t>(value, 0));
}

std::vector<int> allowed_processors() {
  std::vector<int> allowed;
#ifdef __linux__
  cpu_set_t set;
  const bool is_known = sched_getaffinity(0, sizeof set, &set) == 0;
  for (int cpu = 0; is_known && cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) allowed.push_back(cpu);
  }
#endif
  if (!allowed.empty()) return allowed;
  allowed.resize(std::max(std::thread::hardware_concurrency(), 1U));
  std::iota(allowed.begin(), allowed.end(), 0);
  return allowed;
}

int64_t default_stack_bytes() {
  pthread_attr_t attributes;
  size_t bytes = 0;
  if (pthread_attr_init(&attributes) != 0) return 0;
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return static_cast<int64_t>(bytes);
}

}  // namespace

Processors usable_processors(const path& root, const std::vector<int>& allowed) {
  std::set<std::string> cores;
  for (const int cpu : allowed) {
    std::string siblings = std::to_string(cpu);
    std::ifstream(root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  // More threads than the quota has whole cores would spend it spinning, and then all be stopped.
  auto most = static_cast<int64_t>(allowed.size());
  const auto obey = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period && *period > 0) most = std::clamp<int64_t>(*quota / *period, 1, most);
  };
  for (const path& group : control_groups(root, "cpu")) {
    obey(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1));
    obey(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  }
  return {static_cast<int>(std::min<int64_t>(std::ssize(cores), most)), static_cast<int>(most)};
}

Processors usable_processors() { return usable_processors("/", allowed_processors()); }

std::optional<uint64_t> available_memory(const path& root, bool with_swap) {
  std::optional<uint64_t> available;
  const int64_t swap = with_swap ? entry_in(root / "proc/meminfo", "SwapFree:").value_or(0) * 1024 : 0;
  if (const auto kilobytes = entry_in(root / "proc/meminfo", "MemAvailable:"))
    lower(available, *kilobytes * 1024 + swap);
  // A group's cached files make way, so only the rest counts as used.
  for (const path& group : control_groups(root, "memory")) {
    if (const auto limit = number_in(group / "memory.max")) {
      lower(available, *limit - entry_in(group / "memory.stat", "anon").value_or(0) +
                           std::min(swap, number_in(group / "memory.swap.max").value_or(swap)));
    }
    if (const auto limit = number_in(group / "memory.limit_in_bytes"); limit && *limit < INT64_MAX / 2)
      lower(available, *limit - entry_in(group / "memory.stat", "total_rss").value_or(0) + swap);
  }
  return available;
}

std::optional<uint64_t> available_memory() { return available_memory_with_threads(0); }

std::optional<uint64_t> available_ram() {
  std::optional<uint64_t> available = available_memory();
  if (const std::optional<uint64_t> ram = available_memory("/", false)) lower(available, static_cast<int64_t>(*ram));
  return available;
}

uint64_t resident_memory() { return entry_in("/proc/self/status", "RssAnon:").value_or(0) * 1024; }

std::optional<uint64_t> available_memory_with_threads(int threads) {
  std::optional<uint64_t> available = available_memory("/");
  const int64_t stacks = threads * default_stack_bytes();
  for (const auto& [resource, key] : {std::pair(RLIMIT_AS, "VmSize:"), {RLIMIT_DATA, "VmData:"}}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX)
      lower(available,
            static_cast<int64_t>(limit.rlim_cur) - entry_in("/proc/self/status", key).value_or(0) * 1024 - stacks);
  }
  return available;
}

std::optional<std::string> outward_address() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  for (const auto& [family, size] :
       {std::pair(AF_INET, sizeof(sockaddr_in)), std::pair(AF_INET6, sizeof(sockaddr_in6))}) {
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      const bool leads_out = (entry->ifa_flags & (IFF_UP | IFF_RUNNING | IFF_LOOPBACK)) == (IFF_UP | IFF_RUNNING);
      if (!leads_out || entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family) continue;
      std::array<char, NI_MAXHOST> host{};
      const bool is_named =
          getnameinfo(entry->ifa_addr, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
      if (is_named && std::ranges::count(host, '%') == 0) return host.data();  // a link-local one names its interface
    }
  }
  return std::nullopt;
}

path program_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "an unnamed CPU";
}

bool has_arm_feature([[maybe_unused]] ArmFeature feature) {
#if defined(__linux__) && defined(__aarch64__)
  return (feature == ArmFeature::dotprod ? getauxval(AT_HWCAP) & HWCAP_ASIMDDP : getauxval(AT_HWCAP2) & HWCAP2_I8MM) !=
         0;
#else
  return false;
#endif
}

size_t allocated_size(void* block) {
#ifdef __APPLE__
  return malloc_size(block);
#else
  return malloc_usable_size(block);
#endif
}

void share_one_heap() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 1);
#endif
}

void lower_thread_priority() {
#ifdef __linux__
  setpriority(PRIO_PROCESS, gettid(), 10);
#endif
}

void return_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void ask_for_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

void discard_pages(std::byte* start, size_t bytes) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t skipped = -reinterpret_cast<uintptr_t>(start) % page;
  if (skipped < bytes) madvise(start + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

}  // namespace hunch::os
