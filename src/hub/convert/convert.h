#pragma once

#include <filesystem>
#include <string>

#include "hub/convert/adapter.h"
#include "hub/convert/checkpoint.h"

namespace hunch::hub {

// Raise this whenever the same source would give different bytes, so that cached conversions are made again.
inline constexpr int kConverterVersion = 2;

// Each throws if that part of the model in `folder` cannot be converted. They read no weights, so a download can be
// refused early. The first reads only config.json and the files of sentence-transformers.
void check_config(const std::filesystem::path& folder);
void check_tokenizer(const std::filesystem::path& folder);

// False for a block drafter, which uses its target's. Reads config.json alone.
bool needs_tokenizer(const std::filesystem::path& folder);

// Plans the conversion of the safetensors model in `folder`, which the GGUF will call `name`.
Plan plan_safetensors(const std::filesystem::path& folder, const std::string& name, std::span<const Changes> peft = {},
                      Checkpoint::Shards shards = {});

// Plans the base with its adapters. If it `keeps_types`, a GGUF base's unchanged tensors stay as they are.
Plan plan_recipe(const Recipe& recipe, bool keeps_types);

}  // namespace hunch::hub
