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
inline std::string_view take_bytes(std::string_view& rest, size_t count, std::string_view source = "saved data") {
  if (count > rest.size()) fail(ErrorKind::bad_file, "{} is damaged: it ends too early", source);
  rest.remove_prefix(count);
  return {rest.data() - count, count};
}

template <class T>
T take_number(std::string_view& rest, std::string_view source = "saved data") {
  T number;
  std::memcpy(&number, take_bytes(rest, sizeof number, source).data(), sizeof number);
  return number;
}

}  // namespace hunch
