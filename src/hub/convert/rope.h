#pragma once

#include <string>

#include "hub/convert/plan.h"
#include "hub/json.h"

namespace hunch::hub {

// Adds the rotary embedding of config.json to `plan`, under the keys of `architecture`. Throws for a scaling other than
// linear or Llama 3's.
void plan_rope(const Json& config, const std::string& architecture, int head_size, Plan& plan);

}  // namespace hunch::hub
