#include "base/os/memory.h"

#include <sys/mman.h>

#include <cstring>

namespace hunch::os {

void* map_pages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

void unmap_pages(void* start, size_t bytes) { munmap(start, bytes); }

void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t value) { counter.wait(value); }

void wake_all(std::atomic<uint32_t>& counter) { counter.notify_all(); }

size_t find_bytes(std::string_view text, std::string_view part) {
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

}  // namespace hunch::os
