#include "hub/convert/convert.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "hub/convert/architecture.h"
#include "hub/convert/dequantize.h"
#include "hub/convert/embedder.h"
#include "hub/convert/tokenizer.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

Plan plan_from_config(const Json& config, const Role& role) {
  const Architecture& architecture = architecture_of(config);
  check_quantization(config);
  Plan plan;
  architecture.plan_config(text_settings(config), plan);
  if (!role.generates()) plan_pooling(role, plan.metadata);
  return plan;
}

// A model that states one setting gets neutral values for the others, where llama.cpp would add its own filters.
void set_sampling_defaults(const Json& generation, gguf::Metadata& metadata) {
  if (const Json suppressed = generation["suppress_tokens"]; suppressed.size() > 0) {
    gguf::Value::Integers ids(suppressed.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = suppressed.at(i).integer(0, INT32_MAX);
    metadata.set_i32s("tokenizer.ggml.suppress_tokens", ids);
  }
  constexpr std::array kSettings = {"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"};
  if (std::ranges::none_of(kSettings, [&](const char* key) { return static_cast<bool>(generation[key]); })) return;
  const auto set = [&](const char* key, double value) {
    metadata.set_f32(fmt::format("general.sampling.{}", key), static_cast<float>(value));
  };
  set("temp", generation["do_sample"].flag_or(true) ? generation["temperature"].real_or(1, 0, 1000) : 0);
  set("top_p", generation["top_p"].real_or(1, 0, 1));
  set("min_p", generation["min_p"].real_or(0, 0, 1));
  set("penalty_repeat", generation["repetition_penalty"].real_or(1, 0, 1000));
  // Some models write -1 for "no limit", which is 0 here.
  metadata.set_i32("general.sampling.top_k",
                   std::max(0, static_cast<int>(generation["top_k"].integer_or(0, -1, INT32_MAX))));
}

void plan_text(const std::filesystem::path& folder, const Json& config, const Role& role, gguf::Metadata& metadata) {
  if (is_block_drafter(config)) return;
  const Json generation = Json::load_optional(folder / kGenerationConfigFile);
  convert_tokenizer(folder, config.over(text_settings(config)), generation, metadata);
  if (!role.generates()) return plan_passages(folder, role, metadata);
  set_sampling_defaults(generation ? generation : config, metadata);  // where older models keep them
}

Plan plan_gguf(const std::filesystem::path& file, bool keeps_types) {
  const gguf::Reader reader(file);
  Plan plan{.metadata = reader.metadata()};
  for (const gguf::Tensor& tensor : reader.tensors()) plan.tensors.push_back({tensor.name, tensor, keeps_types});
  return plan;
}

}  // namespace

void check_config(const std::filesystem::path& folder) {
  const Json config = Json::load(folder / kConfigFile);
  plan_from_config(config, read_role(folder, config));
}

bool needs_tokenizer(const std::filesystem::path& folder) {
  return !is_block_drafter(Json::load(folder / kConfigFile));
}

void check_tokenizer(const std::filesystem::path& folder) {
  gguf::Metadata unused;
  const Json config = Json::load(folder / kConfigFile);
  plan_text(folder, config, read_role(folder, config), unused);
}

Plan plan_safetensors(const std::filesystem::path& folder, const std::string& name, std::span<const Changes> peft,
                      Checkpoint::Shards shards) {
  const Json config = Json::load(folder / kConfigFile);
  const Role role = read_role(folder, config);
  Plan plan = plan_from_config(config, role);
  plan.metadata.set_string("general.type", "model");
  plan.metadata.set_string("general.name", name);
  plan.metadata.set_u32("hunch.converter_version", kConverterVersion);

  Checkpoint checkpoint(folder, std::move(shards));
  for (const Changes& changes : peft) checkpoint.apply(changes);
  if (role.generates()) {
    architecture_of(config).plan_tensors(text_settings(config), checkpoint, plan);
    plan_text(folder, config, role, plan.metadata);
  } else {
    plan_text(folder, config, role, plan.metadata);  // a reranker's head needs the vocabulary
    plan_embedder_tensors(architecture_of(config), text_settings(config), role, checkpoint, plan);
  }
  checkpoint.expect_empty();
  return plan;
}

Plan plan_recipe(const Recipe& recipe, bool keeps_types) {
  const bool is_gguf = recipe.base.format == LocalModel::Format::gguf;
  std::vector<Changes> peft, with_gguf_names;
  for (const auto& [adapter, scale] : recipe.additions)
    (adapter.format == LocalModel::Format::peft ? peft : with_gguf_names).emplace_back(adapter, scale);
  Plan plan =
      is_gguf ? plan_gguf(recipe.base.path, keeps_types) : plan_safetensors(recipe.base.path, recipe.base.name, peft);
  for (Changes& changes : is_gguf ? std::span(peft) : std::span<Changes>()) {
    changes.rename_for(plan.metadata);
    changes.apply_to(plan);
  }
  for (const Changes& changes : with_gguf_names) changes.apply_to(plan);
  for (const auto& [adapter, scale] : recipe.additions) {  // a fine-tune may bring the template that it was taught
    if (adapter.format == LocalModel::Format::peft)
      set_chat_template(adapter.path, Json::load_optional(adapter.path / kTokenizerConfigFile)["chat_template"],
                        plan.metadata);
  }
  return plan;
}

}  // namespace hunch::hub
