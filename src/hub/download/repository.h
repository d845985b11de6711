#pragma once

#include "hub/local_model.h"
#include "hub/model_name.h"
#include "hunch/hub.h"

namespace hunch::hub {

// Finds a model in the Hugging Face cache, and asks the hub only if it is not wholly there. Downloads just the files
// that are needed. Safe across threads and processes.
LocalModel fetch_model(const RepositoryName& name, const HubOptions& options, const Reporter& reporter);

}  // namespace hunch::hub
