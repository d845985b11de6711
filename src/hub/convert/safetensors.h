#pragma once

#include <filesystem>
#include <vector>

#include "gguf/reader.h"

namespace hunch::hub {

// Reads the header of a safetensors file, and checks that every tensor lies within the file. Shapes are innermost
// first, as in GGUF. Those for images and sound are left out.
std::vector<gguf::Tensor> read_safetensors(const std::filesystem::path& path);
std::vector<gguf::Tensor> read_safetensors(const std::shared_ptr<const InputFile>& file);

}  // namespace hunch::hub
