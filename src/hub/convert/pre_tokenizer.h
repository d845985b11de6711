#pragma once

#include <string>

#include "hub/json.h"

namespace hunch::hub {

// GGUF's name for the way that tokenizer.json cuts text into words. Throws unless it is byte-level BPE with steps that
// one of the known names stands for.
std::string pre_tokenizer_name(const Json& tokenizer);

}  // namespace hunch::hub
