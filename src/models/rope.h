#pragma once

#include <string_view>

#include "gguf/reader.h"
#include "graph/ops.h"

namespace hunch {

// Reads the keys under "<architecture>.rope". Llama 3's scaling arrives as the tensor rope_freqs, one divisor for each
// frequency.
Rope read_rope(const gguf::Reader& file, std::string_view architecture, int head_width);

}  // namespace hunch
