#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

// Their queries and keys are interleaved, which is not done for a bias or for a part of a head.
void plan_interleaved(const Json& config, const std::string& architecture, Plan& plan) {
  refuse_flags(config, {"attention_bias"});
  expect_whole_rotation(config);
  plan_decoder(config, architecture, plan);
}

void plan_llama(const Json& config, Plan& plan) { plan_interleaved(config, "llama", plan); }

void plan_mistral(const Json& config, Plan& plan) {
  const std::string architecture = config["model_type"].string() == "ministral3" ? "mistral3" : "llama";
  plan_interleaved(config, architecture, plan);
  if (const Json window = config["sliding_window"]) {
    plan.metadata.set_u32(architecture + ".attention.sliding_window", window.integer(1, INT32_MAX));
    if (config["layer_types"]) plan_window_pattern(config, architecture, 1, plan);
  }
  if (const Json growth = rope_setting(config, "llama_4_scaling_beta"); growth && architecture == "mistral3") {
    plan.metadata.set_f32("mistral3.attention.temperature_scale", static_cast<float>(growth.real(0, 100)));
    plan.metadata.set_u32("mistral3.rope.scaling.original_context_length",
                          static_cast<uint32_t>(original_context(config)));
  }
}

void plan_smollm3(const Json& config, Plan& plan) {
  constexpr int kPeriod = 4;  // which GGUF has no key for
  refuse_flags(config, {"use_sliding_window"});
  plan_interleaved(config, "smollm3", plan);
  const int64_t period = config["no_rope_layer_interval"].integer_or(kPeriod, 1, INT32_MAX);
  for (int layer = 1, layers = Sizes(config).layers; layer <= layers; ++layer) {
    if (config["no_rope_layers"].at(layer - 1).integer_or(layer % period != 0 ? 1 : 0, 0, 1) !=
        (layer % kPeriod != 0 ? 1 : 0))
      fail(ErrorKind::unsupported, "the model's no_rope_layers are not every fourth");
  }
}

void move_llama(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Mover model(checkpoint, plan);
  model.embedding(config);
  for (int index = 0, layers = Sizes(config).layers; index < layers; ++index)
    model.layer(index).llama_layer(config, true);
  model.head(config);
}

}  // namespace

// SmolVLM2's configuration leaves the heads to this default.
const Architecture kLlama = {"llama", plan_llama, move_llama, R"({"num_attention_heads": 32})"};
const Architecture kMistral = {"mistral", plan_mistral, move_llama, R"({
    "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})"};
const Architecture kMinistral3 = {"ministral3", plan_mistral, move_llama, R"({
    "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144, "rms_norm_eps": 1e-5,
    "default_rope_parameters": {"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
                                "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}})"};
const Architecture kMixtral = {"mixtral", plan_mistral, move_llama, R"({
    "num_key_value_heads": 8, "max_position_embeddings": 131072, "rope_theta": 1e6, "rms_norm_eps": 1e-5,
    "num_experts": 8, "num_experts_per_tok": 2})"};
const Architecture kSmolLm3 = {"smollm3", plan_smollm3, move_llama, R"({
    "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6,
    "tie_word_embeddings": true})"};

}  // namespace hunch::hub
