#pragma once

#include <string>

namespace hunch {

// Appends a number as it lies in memory.
template <class T>
void put(std::string& out, T number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace hunch
