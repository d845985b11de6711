#pragma once

#include <fmt/core.h>

#include <utility>

#include "hunch/error.h"

namespace hunch {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace hunch
