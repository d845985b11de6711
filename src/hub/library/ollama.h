#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gguf/metadata.h"
#include "hub/json.h"
#include "hunch/modelfile.h"

namespace hunch::hub {

// The file in blobs/ of a manifest's layer. Empty for a digest that could name another file.
std::string blob_name(const Json& layer);

// The file of the manifest's image encoder, if it has one apart from the model. Throws if that is missing.
std::optional<std::filesystem::path> projector_layer(const Modelfile& modelfile);

// The Jinja template for a model whose file has none of its own. Nothing if it has, or if the model is not Ollama's.
// Throws if hunch has none that gives the prompts that Ollama gives it.
std::optional<std::string> template_for(const Modelfile& modelfile, const gguf::Metadata& keys);

// About what is not obeyed.
std::vector<std::string> warnings_about(const Modelfile& modelfile, const gguf::Metadata& keys);

// For a GGUF file that is written from the model: gives it that template, and says what it cannot hold.
void carry_over(const Modelfile& modelfile, gguf::Metadata& keys, const Reporter& reporter);

}  // namespace hunch::hub
