#pragma once

#include "engine/image_queue.h"
#include "runtime/placement.h"

namespace hunch {

// The model's image encoder as the scheduler takes it, or the reason why it has none. The model and the placement
// outlive the result.
ImageSource image_source_of(const Model& model, const EngineOptions& options, ModelPlacement& placement);

}  // namespace hunch
