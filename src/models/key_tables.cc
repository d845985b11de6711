#include "models/key_tables.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <variant>

namespace hunch {
namespace {

using NamePair = std::pair<std::string_view, std::string_view>;

// With llama.cpp's name, which wins if a file has both.
constexpr auto kOtherSpellings = std::to_array<NamePair>({
    {"rope.scale_linear", "rope.scaling.factor"},
    {"attention.head_dim", "attention.key_length"},
    {"attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon"},
});

// Converters write 0 for these where the configuration says nothing.
constexpr auto kZeroIsUnset = std::to_array<std::string_view>(
    {"attention.key_length", "attention.layer_norm_rms_epsilon", "attention.scale", "rope.dimension_count",
     "rope.freq_base", "rope.freq_base_swa", "rope.scaling.factor", "rope.scaling.mscale",
     "rope.scaling.original_context_length", "rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow"});

struct FamilyDefault {
  std::string_view family;  // an architecture, or "mixtral" for a llama with experts
  std::string_view name;
  double value;
};

// Those of transformers, where they are not Llama's.
constexpr auto kFamilyDefaults = std::to_array<FamilyDefault>({
    {"gemma3", "rope.freq_base", 1e6},
    {"gemma4", "attention.key_length_swa", 256},
    {"gemma4", "attention.sliding_window", 512},
    {"gemma4", "rope.freq_base", 1e6},
    {"gpt-oss", "attention.layer_norm_rms_epsilon", 1e-5},
    {"gpt-oss", "attention.sliding_window", 128},
    {"gpt-oss", "expert_used_count", 4},
    {"gpt-oss", "rope.freq_base", 150000},
    {"gpt-oss", "rope.scaling.factor", 32},
    {"gpt-oss", "rope.scaling.original_context_length", 4096},
    {"mistral3", "attention.layer_norm_rms_epsilon", 1e-5},
    {"mistral3", "rope.freq_base", 1e6},
    {"mixtral", "attention.layer_norm_rms_epsilon", 1e-5},
    {"mixtral", "expert_used_count", 2},
    {"mixtral", "rope.freq_base", 1e6},
    {"nomic-bert", "rope.freq_base", 1000},
    {"phi3", "attention.layer_norm_rms_epsilon", 1e-5},
    {"phi3", "rope.scaling.original_context_length", 4096},
    {"qwen35", "rope.partial_rotary_factor", 0.25},
    {"qwen35moe", "expert_used_count", 8},
    {"qwen35moe", "rope.partial_rotary_factor", 0.25},
    {"qwen3moe", "expert_used_count", 8},
    {"smollm3", "rope.freq_base", 2e6},
});

// These begin the names of keys that the tensors' shapes repeat, that matter only for images, or that are read
// wherever another key gives them an effect.
constexpr auto kInertKeys = std::to_array<std::string_view>({"attention.global_head_count_kv",
                                                             "attention.sliding_window_pattern",
                                                             "attention.value_length",
                                                             "expert_count",
                                                             "expert_feed_forward_length",
                                                             "expert_group_used_count",
                                                             "expert_shared_count",
                                                             "expert_shared_feed_forward_length",
                                                             "rope.dimension_sections",
                                                             "rope.mrope_",
                                                             "rope.scaling.factor",
                                                             "rope.scaling.finetuned",
                                                             "rope.scaling.mscale",
                                                             "rope.scaling.original_context_length",
                                                             "rope.scaling.yarn_attn_factor",
                                                             "rope.scaling.yarn_beta_",
                                                             "rope.scaling.yarn_log_multiplier",
                                                             "rope.scaling.yarn_truncate",
                                                             "rope.section_order",
                                                             "ssm.inner_size"});

// These begin the names of keys that change the arithmetic.
constexpr auto kArithmeticKeys = std::to_array<std::string_view>(
    {"attention.", "attn_logit_", "classifier_free_guidance", "embedding_scale", "expert_", "final_logit_",
     "hidden_activation", "hyper_connection.", "logit_scale", "num_loops", "ple.", "post_norm_epsilon",
     "realtime_delay_tokens", "residual_scale", "rope.", "router_logit_", "ssm.", "swiglu_", "swin_norm"});

struct NeutralValue {
  std::string_view name;
  double value;
};

// Other keys that change the arithmetic change nothing at 0.
constexpr auto kNeutralValues = std::to_array<NeutralValue>({
    {"attention.causal", 1},
    {"attention.output_scale", 1},
    {"attention.rope_pattern", 1},
    {"attention.value_scale", 1},
    {"embedding_scale", 0},
    {"embedding_scale", 1},
    {"expert_gating_func", 1},  // a softmax over all experts, and one over the chosen, which is the same once normed
    {"expert_gating_func", 3},
    {"expert_group_count", 0},
    {"expert_group_count", 1},
    {"expert_weights_norm", 1},
    {"expert_weights_scale", 0},
    {"expert_weights_scale", 1},
    {"logit_scale", 0},
    {"logit_scale", 1},
    {"num_loops", 1},
    {"residual_scale", 0},
    {"residual_scale", 1},
    {"rope.scaling.yarn_ext_factor", -1},
    {"rope.scaling.yarn_ext_factor", 1},
    {"ssm.v_head_reordered", 1},
});

template <class Test>
bool all_numbers(const gguf::Value& value, Test test) {
  if (const auto* integers = std::get_if<gguf::Value::Integers>(&value.items))
    return std::ranges::all_of(*integers, [&](int64_t item) { return test(static_cast<double>(item)); });
  const auto* reals = std::get_if<gguf::Value::Reals>(&value.items);
  return reals != nullptr && std::ranges::all_of(*reals, test);
}

bool is_unset(std::string_view name, const gguf::Value& value) {
  if (const auto* texts = std::get_if<gguf::Value::Strings>(&value.items)) return *texts == gguf::Value::Strings{""};
  return std::ranges::count(kZeroIsUnset, name) > 0 && all_numbers(value, [](double item) { return item == 0; });
}

}  // namespace

gguf::Metadata standard_keys(const gguf::Metadata& metadata, std::string_view architecture) {
  const std::string prefix = std::string(architecture) + ".";
  gguf::Metadata keys;
  const auto is_missing = [&](std::string_view name) { return !keys.entries().contains(prefix + std::string(name)); };
  for (const bool is_standard : {true, false}) {
    for (const auto& [key, value] : metadata.entries()) {
      if (!key.starts_with(prefix)) continue;
      std::string_view name = std::string_view(key).substr(prefix.size());
      const auto* other = std::ranges::find(kOtherSpellings, name, &NamePair::first);
      if (is_standard != (other == kOtherSpellings.end())) continue;
      if (!is_standard) name = other->second;
      if (is_missing(name) && !is_unset(name, value)) keys.set(prefix + std::string(name), value);
    }
  }

  const bool is_mixtral = architecture == "llama" && keys.integer(prefix + "expert_count").value_or(0) > 0;
  for (const auto& [family, name, value] : kFamilyDefaults) {
    if (family != (is_mixtral ? "mixtral" : architecture) || !is_missing(name)) continue;
    if (value < 1) {
      keys.set_f32(prefix + std::string(name), static_cast<float>(value));
    } else {
      keys.set_u32(prefix + std::string(name), static_cast<uint32_t>(value));
    }
  }
  if (architecture == "gpt-oss") {
    if (is_missing("rope.scaling.type")) keys.set_string(prefix + "rope.scaling.type", "yarn");
    if (is_missing("rope.scaling.yarn_truncate")) keys.set_flag(prefix + "rope.scaling.yarn_truncate", false);
  }
  // The converter that writes this key divides the width by the heads for the other, however wide they are.
  if (metadata.entries().contains("llama.attention.head_dim")) keys.erase("llama.rope.dimension_count");
  return keys;
}

bool is_harmless_key(std::string_view name, const gguf::Value& value) {
  const auto begins = [&](std::string_view start) { return name.starts_with(start); };
  if (std::ranges::any_of(kInertKeys, begins) || std::ranges::none_of(kArithmeticKeys, begins)) return true;
  const bool is_listed = std::ranges::count(kNeutralValues, name, &NeutralValue::name) > 0;
  return all_numbers(value, [&](double item) {
    const auto matches = [&](const NeutralValue& neutral) { return neutral.name == name && neutral.value == item; };
    return is_listed ? std::ranges::any_of(kNeutralValues, matches) : item == 0;
  });
}

}  // namespace hunch
