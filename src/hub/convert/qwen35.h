#pragma once

#include "hub/convert/mover.h"

// What Qwen4 takes over from Qwen3.5.
namespace hunch::hub {

void plan_qwen35_layers(const Json& config, const std::string& name, Plan& plan);
std::vector<bool> recurrent_layers(const Json& config);
// DeltaNet or attention.
void move_qwen35_mixer(const Json& config, const Mover& layer, bool is_recurrent);
void move_qwen35_ffn(const Json& config, const Mover& layer);

}  // namespace hunch::hub
