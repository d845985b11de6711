#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace hunch {

// Such as "270 MB" or "4.7 GB".
inline std::string size_text(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size >= 1e9 ? fmt::format("{:.1f} GB", size / 1e9) : fmt::format("{:.0f} MB", size / 1e6);
}

}  // namespace hunch
