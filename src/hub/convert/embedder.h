#pragma once

#include <filesystem>

#include "hub/convert/architecture.h"
#include "hub/convert/role.h"

// What the plan of an embedding model or a reranker has beyond its family's.
namespace hunch::hub {

// After the family's keys.
void plan_pooling(const Role& role, gguf::Metadata& metadata);

// After the tokenizer's keys: the limit of tokens, and the prompts.
void plan_passages(const std::filesystem::path& folder, const Role& role, gguf::Metadata& metadata);

// In place of Architecture::plan_tensors, and after the tokenizer's keys. Heads that the role does not use are dropped.
void plan_embedder_tensors(const Architecture& architecture, const Json& settings, const Role& role,
                           Checkpoint& checkpoint, Plan& plan);

}  // namespace hunch::hub
