#pragma once

#include <vector>

#include "gguf/tensor_type.h"
#include "support/random_model.h"

namespace hunch::test {

// Stored weights of a quantised type, whether or not hunch can encode it. Their typical size is near `magnitude`. Some
// blocks have nearly all codes at one end of their range. Without `has_any_bits`, those that a format leaves unused are
// 0.
std::vector<std::byte> random_blocks(Random& random, gguf::TensorType type, size_t weights, float magnitude,
                                     bool has_any_bits = true);

}  // namespace hunch::test
