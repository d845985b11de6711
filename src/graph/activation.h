#pragma once

// The vector kernels include this file, so it holds no code.
namespace hunch {

// How a gate g acts on a value u.
enum class Activation {
  silu,          // g sigmoid(g) u
  gelu,          // the tanh approximation of GELU(g), times u
  gelu_erf,      // GELU itself, times u
  sigmoid,       // sigmoid(g) u
  clamped_silu,  // gpt-oss: g sigmoid(1.702 g) (u + 1), with g at most 7 and u within 7 of zero
  relu,          // max(g, 0) u
  identity       // g u
};

}  // namespace hunch
