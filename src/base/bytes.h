#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"

namespace hunch {

// Appends a number as it lies in memory.
template <class T>
void put(std::string& out, T number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// These remove what they return from the front of `rest`, and throw if it is too short.
inline std::string_view take_bytes(std::string_view& rest, size_t count) {
  if (count > rest.size()) fail(ErrorKind::bad_file, "saved data ends too early");
  rest.remove_prefix(count);
  return {rest.data() - count, count};
}

template <class T>
T take_number(std::string_view& rest) {
  T number;
  std::memcpy(&number, take_bytes(rest, sizeof number).data(), sizeof number);
  return number;
}

}  // namespace hunch
