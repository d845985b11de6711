#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "hunch/engine.h"

namespace hunch {

struct Perplexity {
  double value = 0;
  double standard_error = 0;
  int chunks = 0;
  int planned_chunks = 0;
  int64_t scored_tokens = 0;
};

struct PerplexityOptions {
  int context = 512;  // the tokens of a chunk
  std::optional<int> max_chunks;
  // Hears the running result after each chunk. Returning false ends the run.
  std::function<bool(const Perplexity& so_far)> on_chunk;
};

// By llama.cpp's method, so that figures can be compared: the text is cut into whole chunks, each chunk is read afresh,
// and the tokens past its middle are scored. Markers in the text stay text.
Perplexity measure_perplexity(const Model& model, const EngineOptions& engine, std::string_view text,
                              const PerplexityOptions& options = {});

}  // namespace hunch
