#pragma once

#include "models/architecture.h"

namespace hunch {

// Llama 1 to 3, SmolLM2 and their kin.
std::unique_ptr<Architecture> open_llama(const gguf::Reader& file);

}  // namespace hunch
