#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "hunch/types.h"

namespace hunch {

// Where models come from and where they are kept. The library never reads the environment; the caller fills this in.
struct HubOptions {
  std::string endpoint = "https://huggingface.co";
  std::string token;                // sent to `endpoint` only
  std::filesystem::path hub_cache;  // the Hugging Face cache, usually ~/.cache/huggingface/hub
  std::filesystem::path cache;      // hunch's own folder, usually ~/.cache/hunch; holds converted models
  std::filesystem::path ca_bundle;  // certificates to trust in place of the system's, if not empty
  bool offline = false;             // use only what is cached
};

// The weight types that conversion writes.
enum class WeightType { q8_0, q4_0, f16, bf16, f32, q4_k_m, q6_k };

// Returns a GGUF file for `name`: a GGUF file, a safetensors folder, "owner/repo" or "owner/repo:Q4_K_M". Downloads
// what is not cached, and converts safetensors to a cached Q8_0 file. Safe to call from several processes at once.
std::filesystem::path resolve_model(std::string_view name, const HubOptions& options, const Reporter& reporter = {});

// Returns the GGUF file or folder that holds the tokenizer of `name`, for hunch::Tokenizer. It converts nothing, and
// downloads no safetensors weights.
std::filesystem::path resolve_tokenizer(std::string_view name, const HubOptions& options,
                                        const Reporter& reporter = {});

// Writes the model `name` to the GGUF file `output`, which appears whole or not at all.
void convert_model(std::string_view name, const std::filesystem::path& output, WeightType type,
                   const HubOptions& options, const Reporter& reporter = {});

}  // namespace hunch
