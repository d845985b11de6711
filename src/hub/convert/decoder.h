#pragma once

#include <string>

#include "hub/convert/architecture.h"

// What the families with llama's layer share.
namespace hunch::hub {

struct Sizes {
  explicit Sizes(const Json& config);

  int vocabulary;
  int layers;
  int width;
  int ffn_width;
  int heads;
  int kv_heads;
  int head_size;
};

// Adds the sizes and the rotary embedding under the keys of `architecture`. Throws for biases and other activations.
void plan_decoder(const Json& config, const std::string& architecture, Plan& plan);

// Takes a layer's tensors, whose names start with `prefix`. If it `interleaves`, neighbouring channels rotate together.
void plan_layer(const std::string& prefix, int layer, const Sizes& sizes, bool interleaves, Checkpoint& checkpoint,
                Plan& plan);

}  // namespace hunch::hub
