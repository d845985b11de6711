#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hunch::os {

// Whole pages of zeros, which take RAM only once they are written. Null if there is no room.
void* map_pages(size_t bytes);
void unmap_pages(void* start, size_t bytes);

// As std::atomic's `wait` and `notify_all`, for which MinGW's library has only a shared lock. It may wake early.
void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t value);
void wake_all(std::atomic<uint32_t>& counter);

// As `text.find(part)`, but in linear time whatever the two hold.
size_t find_bytes(std::string_view text, std::string_view part);

}  // namespace hunch::os
