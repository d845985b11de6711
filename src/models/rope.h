#pragma once

#include <string_view>

#include "gguf/reader.h"
#include "graph/ops.h"
#include "models/keys.h"

namespace hunch {

// Reads the keys under "<architecture>.rope", with linear, YaRN or LongRoPE scaling. Llama 3's scaling arrives as the
// tensor rope_freqs, one divisor for each frequency. The result pairs the halves of a head.
Rope read_rope(const gguf::Reader& file, Keys& keys, int head_width);

// DeepSeek-V4 has a plain one, and a scaled one with another base.
Rope read_unscaled_rope(Keys& keys, int head_width);
Rope read_rope_with_base(Keys& keys, int head_width, std::string_view base_key);
// As DeepSeek turns a head: its last channels, each with its neighbour.
Rope at_end_of_head(Rope rope, int head_width);

// Gemma's sliding layers have a base of their own, and no scaling.
Rope read_sliding_rope(Keys& keys, int head_width);

bool is_rope_tensor(std::string_view name);

}  // namespace hunch
