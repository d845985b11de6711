#pragma once

#include <filesystem>

#include "hub/local_model.h"
#include "hunch/types.h"

namespace hunch::hub {

// Returns the Q8_0 conversion of a safetensors model under `cache`, making it if it is absent, stale or damaged. An
// origin has one copy. Safe across threads and processes; a hit takes no lock and writes nothing.
std::filesystem::path cached_conversion(const LocalModel& model, const std::filesystem::path& cache,
                                        const Reporter& reporter);

}  // namespace hunch::hub
