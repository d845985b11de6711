#pragma once

#include "engine/archive.h"
#include "hunch/engine.h"

namespace hunch {

// Nothing without a cache folder. Reads all of the model's weights, since a fine-tune may differ in nothing else.
std::optional<ArchiveOptions> archive_options(const Model& model, const EngineOptions& options);

}  // namespace hunch
