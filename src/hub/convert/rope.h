#pragma once

#include <string>

#include "hub/convert/plan.h"
#include "hub/json.h"

namespace hunch::hub {

// Adds the rotary embedding of config.json to `plan`, under the keys of `architecture`: that of the full layers, if
// there are two. Throws for an unknown scaling.
void plan_rope(const Json& config, const std::string& architecture, int head_size, Plan& plan);

// One of its settings, wherever the configuration keeps it.
Json rope_setting(const Json& config, std::string_view key);

// The context that the model had before its RoPE was scaled.
double original_context(const Json& config);

// Throws if only a part of each head rotates.
void expect_whole_rotation(const Json& config);

}  // namespace hunch::hub
