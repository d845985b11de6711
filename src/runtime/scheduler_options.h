#pragma once

#include "engine/archive.h"
#include "engine/limits.h"
#include "hunch/engine.h"
#include "runtime/device_plan.h"

// Turns EngineOptions into what the scheduler takes.
namespace hunch {

// Divides the memory budget, and shortens the context to what one request can fill within it. Throws for options that
// are out of range, and for a budget that the weights leave too little of.
Limits limits_for(const Model& model, const EngineOptions& options, const std::optional<DevicePlan>& plan = {});

// False if the memory budget holds the model with the shortest context, but not its image encoder too. The model then
// runs without that.
bool has_budget_for_images(const Model& model, const EngineOptions& options, const std::optional<DevicePlan>& plan);

// The default number of prompt tokens in one pass.
int prefill_rows_for(const std::optional<DevicePlan>& plan);

// For the prefix cache's copy on disk, or nothing without a cache folder. Hashes all of the model's weights, since a
// fine-tune may differ in nothing else.
std::optional<ArchiveOptions> archive_options(const Model& model, const EngineOptions& options);

}  // namespace hunch
