#include "base/system.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/os/windows/win32.h"

// This needs windows.h first.
#include <psapi.h>

namespace hunch::os {
namespace {

std::optional<MEMORYSTATUSEX> memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  return GlobalMemoryStatusEx(&status) ? std::optional(status) : std::nullopt;
}

}  // namespace

// Of this process's processor group, in which Windows 10 keeps its threads.
Processors usable_processors() {
  DWORD_PTR allowed = 0, all = 0;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || allowed == 0) allowed = ~DWORD_PTR{0};
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) parts.clear();
  Processors usable{0, 0};
  for (const auto& part : parts) {
    const int threads = part.Relationship == RelationProcessorCore ? std::popcount(part.ProcessorMask & allowed) : 0;
    usable.cores += threads > 0 ? 1 : 0;
    usable.logical += threads;
  }
  return {std::max(usable.cores, 1), std::max(usable.logical, 1)};
}

// What can still be committed, in RAM or in the page file.
std::optional<uint64_t> available_memory() {
  const auto status = memory_status();
  return status ? std::optional(status->ullAvailPageFile) : std::nullopt;
}

std::optional<uint64_t> available_ram() {
  const auto status = memory_status();
  return status ? std::optional(std::min(status->ullAvailPhys, status->ullAvailPageFile)) : std::nullopt;
}

uint64_t resident_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  return GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters) ? counters.WorkingSetSize : 0;
}

// A stack is only committed as it grows.
std::optional<uint64_t> available_memory_with_threads(int /*threads*/) { return available_memory(); }

std::optional<std::string> outward_address() { return std::nullopt; }  // only stages need it

std::string cpu_name() {
  std::array<wchar_t, 256> name{};
  DWORD bytes = sizeof name;
  if (RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", L"ProcessorNameString",
                   RRF_RT_REG_SZ, nullptr, name.data(), &bytes) != ERROR_SUCCESS)
    return "an unnamed CPU";
  const std::string padded = to_utf8(name.data());
  return padded.substr(0, padded.find_last_not_of(' ') + 1);
}

bool has_arm_feature(ArmFeature /*feature*/) { return false; }

size_t allocated_size(void* block) { return _msize(block); }

void lower_thread_priority() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL); }

void return_free_memory() { _heapmin(); }

void share_one_heap() {}

void ask_for_huge_pages(void* /*start*/, size_t /*bytes*/) {}  // they take a privilege

void discard_pages(std::byte* start, size_t bytes) {
  constexpr size_t kPage = 4096;
  const size_t skipped = -reinterpret_cast<uintptr_t>(start) % kPage;
  if (skipped + kPage > bytes) return;
  const size_t whole = (bytes - skipped) / kPage * kPage;
  VirtualAlloc(start + skipped, whole, MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(start + skipped, whole);  // takes pages that were never locked out of the working set
}

}  // namespace hunch::os
