#pragma once

#include <optional>

#include "gguf/reader.h"

namespace hunch::gguf::ollama {

// The image encoder that Ollama keeps within a model's file, as a file in the form of llama.cpp's mmproj. It reads
// through to the model's own. Nothing if there is none; throws for a family whose encoder is not known.
std::optional<Reader> image_encoder_within(const Reader& model);

}  // namespace hunch::gguf::ollama
