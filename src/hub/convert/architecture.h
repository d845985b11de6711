#pragma once

#include <string_view>

#include "hub/convert/checkpoint.h"
#include "hub/convert/plan.h"
#include "hub/json.h"

namespace hunch::hub {

// How one family of transformers models maps to GGUF. Each lives in a file of its own.
struct Architecture {
  std::string_view model_type;  // as in config.json
  // Adds what follows from config.json alone, and throws for a setting that the GGUF could not express.
  void (*plan_config)(const Json& config, Plan& plan);
  // Takes the family's tensors out of the checkpoint.
  void (*plan_tensors)(const Json& config, Checkpoint& checkpoint, Plan& plan);
};

extern const Architecture kLlama;
extern const Architecture kDFlash;

// A block drafter has its backbone's model_type, and no tokenizer.
bool is_block_drafter(const Json& config);

// Throws if no family fits.
const Architecture& architecture_of(const Json& config);

// The number of rows of the embedding table.
int vocabulary_size(const Json& config);

}  // namespace hunch::hub
