#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "gguf/reader.h"

namespace hunch::hub {

enum class Modality { text, images, other };
// Which part of a multimodal checkpoint has the tensor of this name.
Modality modality_of(std::string_view name);

// Reads the header of a safetensors file, and checks that every tensor lies within the file. Shapes are innermost
// first, as in GGUF. Those of other modalities are left out.
std::vector<gguf::Tensor> read_safetensors(const std::filesystem::path& path);
std::vector<gguf::Tensor> read_safetensors(const std::shared_ptr<const InputFile>& file,
                                           Modality modality = Modality::text);

}  // namespace hunch::hub
