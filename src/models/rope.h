#pragma once

#include <string_view>

#include "gguf/reader.h"
#include "graph/ops.h"
#include "models/keys.h"

namespace hunch {

struct RopeStyle {
  bool pairs_halves = false;
  bool rounds_ramp = true;  // YaRN's blend begins and ends at whole pairs
};

// Reads the keys under "<architecture>.rope", with linear, YaRN or LongRoPE scaling. Llama 3's scaling arrives as the
// tensor rope_freqs, one divisor for each frequency.
Rope read_rope(const gguf::Reader& file, std::string_view architecture, int head_width, RopeStyle style = {});

// Gemma's sliding layers have a base of their own, and no scaling.
Rope read_sliding_rope(const Keys& keys, int head_width);

bool is_rope_tensor(std::string_view name);

}  // namespace hunch
