#pragma once

#include "engine/limits.h"
#include "hunch/engine.h"
#include "runtime/device_plan.h"

namespace hunch {

// Divides the memory budget, and shortens the context to what one request can fill within it. Throws for options that
// are out of range, and for a budget that the weights leave too little of.
Limits limits_for(const Model& model, const EngineOptions& options, const std::optional<DevicePlan>& plan = {});

// The prompt tokens of one pass, unless the options say.
int prefill_rows_for(const std::optional<DevicePlan>& plan);

}  // namespace hunch
