#pragma once

#include <span>
#include <vector>

#include "graph/ops.h"

namespace hunch::scalar {

struct Route {
  int expert;
  float weight;
};

// Chooses a row's experts, and weighs them. It allocates nothing after it is made.
class Router {
 public:
  explicit Router(const Routing& routing);

  // Fills `chosen` with the best experts, best first and the lower number first among equals. If `given` is not null,
  // it has their numbers instead.
  void route(std::span<const float> scores, const float* given, std::span<Route> chosen) const;

 private:
  void keep_best_groups(std::span<float> ranks) const;

  Routing routing_;
  std::vector<float> biases_;
};

}  // namespace hunch::scalar
