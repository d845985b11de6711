#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

// The machine's processors and memory. With the headers in os/, this is all that hunch asks of the operating system.
namespace hunch::os {

struct Processors {
  int cores;    // physical
  int logical;  // with hyperthreads
};

// Those that this process may run on, within its container's quota.
Processors usable_processors();
// What this process can still allocate and use, in bytes: free memory and swap, within its limits and its container's.
std::optional<uint64_t> available_memory();
// The same without swap, for a cache that is only worth having in RAM.
std::optional<uint64_t> available_ram();
// What this process has allocated and written, in bytes. 0 if that is unknown.
uint64_t resident_memory();
// What would be left of `available_memory` after starting so many threads, whose whole stacks count against its limits.
std::optional<uint64_t> available_memory_with_threads(int threads);
// From a copy of /proc and /sys under `root`, for tests. Not on Windows.
Processors usable_processors(const std::filesystem::path& root, const std::vector<int>& allowed);
std::optional<uint64_t> available_memory(const std::filesystem::path& root, bool with_swap = true);

// Of the first network interface that is up and not loopback, IPv4 before IPv6.
std::optional<std::string> outward_address();

// The running program's file. Empty if that is unknown.
std::filesystem::path program_path();

std::string cpu_name();
enum class ArmFeature { dotprod, i8mm };
bool has_arm_feature(ArmFeature feature);

// The bytes that a block from malloc really has.
size_t allocated_size(void* block);

// Only hints.
// Of the calling thread, and of those that it starts.
void lower_thread_priority();
void return_free_memory();
// Has threads that start from now on share one heap. Each would otherwise keep a heap of its largest size so far.
void share_one_heap();
void ask_for_huge_pages(void* start, size_t bytes);
// Frees the whole pages within this anonymous memory, whose contents are no longer needed.
void discard_pages(std::byte* start, size_t bytes);

}  // namespace hunch::os
