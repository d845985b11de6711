#pragma once

#include <string>

#include "hunch/engine.h"

// Before "auto" takes a GPU for a model, a few of the model's layers must give the CPU's results on it, and faster. The
// verdict is remembered in the process, and in the options' `tuning_folder`. A device that is named has no trial.
namespace hunch {

// Runs the trial if one is due, which mostly takes a few seconds. An Engine does so by itself. `describe` never does,
// and until there is a verdict it expects the GPU to pass.
void try_device(const Model& model, const EngineOptions& options);

// The remembered verdict in words, or that there is none yet. Empty unless "auto" has a GPU in view. Reads no weights.
std::string describe_trial(const Model& model, const EngineOptions& options);

}  // namespace hunch
