#pragma once

#include <vector>

#include "gguf/reader.h"

// Ollama's converter writes some families in forms of its own. The Reader turns those into llama.cpp's as it opens a
// file, so nothing else knows of them. docs/local-models.md lists the differences.
namespace hunch::gguf::ollama {

// Whatever it does not recognise stays as it is, so that the family refuses it by name. It reads no weights, and
// changes nothing in a file that is in the standard form. Returns the tensors that are no part of the text model.
std::vector<Tensor> to_standard_form(Metadata& keys, std::vector<Tensor>& tensors);

}  // namespace hunch::gguf::ollama
