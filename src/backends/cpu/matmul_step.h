#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/step.h"

namespace hunch::cpu {

// Several products of one input, whose matrices have one type. Fusion rounds exactly as the separate ops do.
struct Matmul {
  struct Norm {
    std::vector<float> gain;
    float epsilon;
  };

  // result = matrix(x) + bias, perhaps with an activation, which gates up(x) if there is that; then plus the residual.
  struct Target {
    const PackedMatrix* matrix;
    const PackedMatrix* up = nullptr;
    std::optional<Activation> activation;
    std::vector<float> bias;
    Value result;  // which may be narrower than the matrix
    std::optional<Value> residual;
  };

  Value input;
  std::optional<Norm> norm;  // applied to the input first
  std::vector<Target> targets;
};

std::unique_ptr<Step> matmul_step(Matmul matmul);

// As op::GroupedLinear.
std::unique_ptr<Step> grouped_matmul_step(const PackedMatrix& matrix, int groups, Value input, Value result);

}  // namespace hunch::cpu
