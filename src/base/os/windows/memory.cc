#include "base/os/memory.h"

#include <vector>

#include "base/os/windows/win32.h"

namespace hunch::os {

void* map_pages(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void unmap_pages(void* start, size_t /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }

void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t value) {
  WaitOnAddress(const_cast<std::atomic<uint32_t>*>(&counter), &value, sizeof value, INFINITE);
}

void wake_all(std::atomic<uint32_t>& counter) { WakeByAddressAll(&counter); }

// Knuth, Morris and Pratt's search, for all but short parts.
size_t find_bytes(std::string_view text, std::string_view part) {
  constexpr size_t kShort = 16;
  if (part.size() <= kShort) return text.find(part);
  std::vector<size_t> border(part.size());  // of each prefix: the longest shorter one that also ends it
  const auto extend = [&](size_t matched, char next) {
    while (matched > 0 && part[matched] != next) matched = border[matched - 1];
    return part[matched] == next ? matched + 1 : 0;
  };
  for (size_t i = 1; i < part.size(); ++i) border[i] = extend(border[i - 1], part[i]);
  for (size_t i = 0, matched = 0; i < text.size(); ++i) {
    matched = extend(matched, text[i]);
    if (matched == part.size()) return i + 1 - matched;
  }
  return std::string_view::npos;
}

}  // namespace hunch::os
