#pragma once

#include <string_view>

#include "gguf/metadata.h"

// What is known of the keys that converters write. Ollama's own are translated when a file is opened (gguf/ollama/).
namespace hunch {

// The keys under the architecture's name, in llama.cpp's spelling and with the family's defaults.
gguf::Metadata standard_keys(const gguf::Metadata& metadata, std::string_view architecture);

// Whether a model computes the same without obeying this key, whose name is given without the architecture's.
bool is_harmless_key(std::string_view name, const gguf::Value& value);

}  // namespace hunch
