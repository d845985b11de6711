#pragma once

#include <string_view>

#include "hub/convert/checkpoint.h"
#include "hub/convert/plan.h"
#include "hub/json.h"

namespace hunch::hub {

// How one family of transformers models maps to GGUF. The functions get its text settings.
struct Architecture {
  std::string_view model_type;  // as in config.json
  // Adds what follows from config.json alone, and throws for a setting that the GGUF could not express.
  void (*plan_config)(const Json& config, Plan& plan);
  // Takes the family's tensors out of the checkpoint.
  void (*plan_tensors)(const Json& config, Checkpoint& checkpoint, Plan& plan);
  // Those of transformers that are not Llama's, as JSON. "default_rope_parameters" count where no RoPE is described.
  std::string_view defaults = "{}";
  // For a family that has names of its own for the usual settings.
  Json (*adapt)(const Json& config) = nullptr;
  bool is_encoder = false;
};

extern const Architecture kLlama, kMistral, kMinistral3, kMixtral, kSmolLm3;        // llama.cc
extern const Architecture kQwen2, kQwen3, kQwen3Moe;                                // qwen.cc
extern const Architecture kQwen35, kQwen35Moe;                                      // qwen35.cc
extern const Architecture kGemma3, kGemma4, kGemma4Unified;                         // gemma.cc
extern const Architecture kDeepSeek2, kDeepSeek3, kKimiK2, kGlm4MoeLite, kGlm4Moe;  // deepseek.cc
extern const Architecture kGranite, kGraniteMoe, kGraniteHybrid;
extern const Architecture kLfm2, kLfm2Moe;
extern const Architecture kDeepSeek4;
extern const Architecture kMuseGlimmer;
extern const Architecture kNemotronH;
extern const Architecture kQwen4Exp;
extern const Architecture kPhi3;
extern const Architecture kGptOss;
extern const Architecture kBert, kRoberta, kXlmRoberta, kCamembert, kNomicBert;  // bert.cc
extern const Architecture kDFlash, kEagle3, kGemma4Assistant;

// For a drafter that reads its target's hidden states, and has no tokenizer. Null for a model.
const Architecture* drafter_architecture(const Json& config);
inline bool is_block_drafter(const Json& config) { return drafter_architecture(config) != nullptr; }

// Both throw if no family fits.
const Architecture& architecture_of(const Json& config);
// The text model's settings, with the defaults that config.json leaves out.
Json text_settings(const Json& config);

// The number of rows of the embedding table.
int vocabulary_size(const Json& config);

}  // namespace hunch::hub
