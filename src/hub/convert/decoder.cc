#include "hub/convert/decoder.h"

#include "base/error.h"
#include "hub/convert/rope.h"

namespace hunch::hub {
namespace {

constexpr int64_t kMaxWidth = 1 << 20;
constexpr int64_t kMaxCount = 4096;  // of layers, of heads, of experts, and of a head's elements

// The first, unless only the second is there.
Json either(const Json& config, std::string_view first, std::string_view second) {
  return config[first] || !config[second] ? config[first] : config[second];
}

}  // namespace

Sizes::Sizes(const Json& config)
    : vocabulary(vocabulary_size(config)),
      layers(config["num_hidden_layers"].integer(1, kMaxCount)),
      width(config["hidden_size"].integer(1, kMaxWidth)),
      ffn_width(either(config, "intermediate_size", "moe_intermediate_size").integer(1, kMaxWidth)),
      expert_width(config["moe_intermediate_size"].integer_or(ffn_width, 1, kMaxWidth)),
      heads(config["num_attention_heads"].integer(1, kMaxCount)),
      kv_heads(config["num_key_value_heads"].integer_or(heads, 1, heads)),
      head_size(config["head_dim"].integer_or(width / heads, 2, kMaxCount)) {
  if (heads % kv_heads != 0) {
    fail(ErrorKind::bad_file, "the model's {} heads cannot share {} key-value heads evenly", heads, kv_heads);
  }
  if (head_size == 0 || head_size % 2 != 0) {
    fail(ErrorKind::bad_file, "the model's heads have {} elements, which do not rotate in pairs", head_size);
  }
}

Json overridden(const Json& config, std::initializer_list<std::pair<std::string_view, int64_t>> numbers) {
  std::string members;
  for (const auto& [key, number] : numbers) members += fmt::format(R"(,"{}": {})", key, number);
  return Json::parse("{" + members.substr(1) + "}", "config.json").over(config);
}

void refuse_flags(const Json& config, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) {
    if (config[flag].flag_or(false)) fail(ErrorKind::unsupported, "the model's {} is not supported", flag);
  }
}

int expert_count(const Json& config) {
  const Json count = either(config, "num_local_experts", "num_experts");
  return static_cast<int>((count ? count : config["n_routed_experts"]).integer_or(0, 0, kMaxCount));
}

void plan_decoder(const Json& config, const std::string& architecture, Plan& plan, std::string_view activation) {
  refuse_flags(config, {"mlp_bias"});
  const std::string stated = either(config, "hidden_activation", "hidden_act").string_or(activation);
  if ((stated == "swish" ? "silu" : stated) != activation) {
    fail(ErrorKind::unsupported, "the activation \"{}\" is not supported (hunch converts {})", stated, activation);
  }
  const Sizes sizes(config);
  gguf::Metadata& metadata = plan.metadata;
  metadata.set_string("general.architecture", architecture);
  metadata.set_u32(architecture + ".vocab_size", sizes.vocabulary);
  metadata.set_u32(architecture + ".context_length", config["max_position_embeddings"].integer_or(2048, 1, INT32_MAX));
  metadata.set_u32(architecture + ".block_count", sizes.layers);
  metadata.set_u32(architecture + ".embedding_length", sizes.width);
  metadata.set_u32(architecture + ".feed_forward_length", sizes.ffn_width);
  metadata.set_u32(architecture + ".attention.head_count", sizes.heads);
  metadata.set_u32(architecture + ".attention.head_count_kv", sizes.kv_heads);
  metadata.set_u32(architecture + ".attention.key_length", sizes.head_size);
  metadata.set_u32(architecture + ".attention.value_length", sizes.head_size);
  metadata.set_f32(architecture + ".attention.layer_norm_rms_epsilon",
                   static_cast<float>(config["rms_norm_eps"].real_or(1e-6, 0, 1)));
  if (const int experts = expert_count(config)) {
    metadata.set_u32(architecture + ".expert_count", experts);
    metadata.set_u32(architecture + ".expert_used_count",
                     either(config, "num_experts_per_tok", "top_k_experts").integer(1, experts));
    metadata.set_u32(architecture + ".expert_feed_forward_length", sizes.expert_width);
  }
  plan_rope(config, architecture, sizes.head_size, plan);
}

std::vector<bool> layers_of_type(const Json& config, std::string_view kind, int period) {
  const Json types = config["layer_types"];
  std::vector<bool> flags(Sizes(config).layers);
  for (int layer = 0; layer < flags.size(); ++layer) {
    flags[layer] = types ? types.at(layer).string() == kind : (layer + 1) % period != 0;
    const std::string other = flags[layer] || !types ? "full_attention" : types.at(layer).string();
    if (other != "full_attention" && (other != "indexed_attention" || !config["indexer_budget"]))
      fail(ErrorKind::unsupported, "the layer type {} is not supported", types.at(layer).excerpt());
  }
  return flags;
}

void count_prediction_head(const Json& config, Plan& plan) {
  const std::string architecture(plan.metadata.string("general.architecture").value_or(""));
  plan.metadata.set_u32(architecture + ".block_count", Sizes(config).layers + 1);
  plan.metadata.set_u32(architecture + ".nextn_predict_layers", 1);
}

void set_flags(const std::string& key, const std::vector<bool>& flags, Plan& plan) {
  plan.metadata.set(key, {gguf::ValueType::boolean, true, gguf::Value::Integers(flags.begin(), flags.end())});
}

void plan_window_pattern(const Json& config, const std::string& architecture, int period, Plan& plan) {
  plan.metadata.set_u32(architecture + ".attention.sliding_window", config["sliding_window"].integer(1, INT32_MAX));
  period = static_cast<int>(config["sliding_window_pattern"].integer_or(period, 1, kMaxCount));
  set_flags(architecture + ".attention.sliding_window_pattern", layers_of_type(config, "sliding_attention", period),
            plan);
}

}  // namespace hunch::hub
