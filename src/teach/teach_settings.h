#pragma once

#include "hunch/teach.h"
#include "teach/shard.h"

namespace hunch {

// Reads all of the model's weights, since a fine-tune differs from its base in nothing else.
teach::JobSettings job_settings(const Model& model, const TeachOptions& options);

}  // namespace hunch
