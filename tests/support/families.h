#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "support/random_model.h"

namespace hunch::test {

inline constexpr int kFamilyLayers = 6;
inline constexpr int kFamilyWindow = 21;

struct Family {
  std::string name;
  RandomModel model;

  friend std::ostream& operator<<(std::ostream& out, const Family& family) { return out << family.name; }
};

// A small model for each architecture beside llama, and for each of its variants that has other ops.
std::vector<Family> families();
RandomModel family(std::string_view name);

}  // namespace hunch::test
