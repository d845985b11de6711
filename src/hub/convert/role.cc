#include "hub/convert/role.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "hub/convert/architecture.h"
#include "hub/convert/rerank_prompt.h"
#include "hub/sentence_folder.h"

namespace hunch::hub {
namespace {

bool class_ends_with(const Json& config, std::initializer_list<const char*> ends) {
  const std::string name = config["architectures"].at(0).string_or("");
  return std::ranges::any_of(ends, [&](const char* end) { return name.ends_with(end); });
}

// One that names no class counts as a language model.
bool is_language_model_class(const Json& config) {
  return !config["architectures"].at(0) || class_ends_with(config, {"ForCausalLM", "ForConditionalGeneration"});
}

// Or with a head that only pre-training uses.
bool has_headless_class(const Json& config) {
  return class_ends_with(config, {"Model", "ForMaskedLM", "ForPreTraining"});
}

// Earlier versions of sentence-transformers wrote a flag for each mode. Several modes are concatenated.
std::vector<std::string> pooling_modes(const Json& config) {
  const Json stated = config["pooling_mode"];
  if (stated.is_string()) return {stated.string()};
  std::vector<std::string> modes(stated.size());
  for (size_t i = 0; i < modes.size(); ++i) modes[i] = stated.at(i).string();
  if (stated) return modes;
  for (const auto& [flag, mode] : {std::pair("cls_token", "cls"),
                                   {"max_tokens", "max"},
                                   {"mean_tokens", "mean"},
                                   {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
                                   {"weightedmean_tokens", "weightedmean"},
                                   {"lasttoken", "lasttoken"}}) {
    if (config[fmt::format("pooling_mode_{}", flag)].flag_or(false)) modes.emplace_back(mode);
  }
  if (modes.empty()) modes.emplace_back("mean");
  return modes;
}

Role::Pooling pooling_of(const Json& config) {
  const std::string mode = fmt::format("{}", fmt::join(pooling_modes(config), "+"));
  if (mode == "mean") return Role::Pooling::mean;
  if (mode == "cls") return Role::Pooling::cls;
  if (mode == "lasttoken") return Role::Pooling::last;
  fail(ErrorKind::unsupported, "the pooling \"{:.100}\" is not supported (hunch converts mean, cls and lasttoken)",
       mode);
}

void read_modules(const std::filesystem::path& folder, std::span<const SentenceModule> modules, Role& role) {
  for (const SentenceModule& module : modules) {
    const bool is_first = &module == modules.data(), is_pooled = !role.generates();
    if (is_first && module.type == "Transformer") {
      if (module.folder.empty()) continue;
      fail(ErrorKind::unsupported,
           "a transformer in a subfolder ({:.100}) is not supported; save the model again with sentence-transformers",
           module.folder);
    } else if (!is_first && !is_pooled && module.type == "Pooling") {
      const Json config = Json::load(folder / module.config_file());
      role.pooling = pooling_of(config);
      role.pools_prompt = config["include_prompt"].flag_or(true);
    } else if (!is_first && !is_pooled && module.type == "LogitScore") {
      const Json config = Json::load(folder / module.config_file());
      role.pooling = Role::Pooling::rank;
      role.answers = {static_cast<int>(config["true_token_id"].integer(0, INT32_MAX))};
      if (const Json no = config["false_token_id"]) role.answers.push_back(static_cast<int>(no.integer(0, INT32_MAX)));
    } else if (is_pooled && !role.ranks() && module.type == "Normalize") {
      role.normalizes = true;
    } else if (is_first || module.type != "Dropout") {  // which acts only in training
      fail(ErrorKind::unsupported,
           "the module {:.100} of {} is not supported (hunch converts Transformer, then Pooling and Normalize or else "
           "LogitScore)",
           module.type, kModulesFile);
    }
  }
}

// These are handed to transformers, where they may change anything.
void refuse_arguments(const Json& settings) {
  constexpr std::array<std::string_view, 6> kHarmless = {"trust_remote_code",   "dtype",        "torch_dtype",
                                                         "attn_implementation", "padding_side", "chat_template"};
  for (const char* group : {"model_args", "model_kwargs", "config_args", "config_kwargs", "tokenizer_args",
                            "processor_kwargs", "processing_kwargs"}) {
    if (!settings[group]) continue;
    settings[group].for_each_member([&](const std::string& key, const Json&) {
      if (std::ranges::count(kHarmless, key) == 0)
        fail(ErrorKind::unsupported, "{}.{:.100} of {} is not supported", group, key, kTransformerSettingsFile);
    });
  }
}

void read_transformer_settings(const Json& settings, Role& role) {
  refuse_arguments(settings);
  for (const char* key : {"query_length", "document_length", "query_expansion", "tokenizer_name_or_path"}) {
    if (settings[key]) fail(ErrorKind::unsupported, "{} of {} is not supported", key, kTransformerSettingsFile);
  }
  if (settings["modality_config"]["message"] && (role.is_encoder || !role.ranks())) {
    fail(ErrorKind::unsupported,
         "a model that puts its texts into a chat template (modality_config.message of {}) "
         "is not supported",
         kTransformerSettingsFile);
  }
  role.max_tokens = static_cast<int>(settings["max_seq_length"].integer_or(0, 1, INT32_MAX));
  role.lowers_case = settings["do_lower_case"].flag_or(false);
}

void read_sentence_settings(const Json& settings, Role& role) {
  if (settings["truncate_dim"])
    fail(ErrorKind::unsupported, "truncate_dim of {} is not supported", kSentenceSettingsFile);
  if (const Json prompts = settings["prompts"])
    prompts.for_each_member(
        [&](const std::string& name, const Json& text) { role.prompts[name] = text.string_or(""); });
  role.default_prompt = settings["default_prompt_name"].string_or("");
  if (!role.default_prompt.empty() && !role.prompts.contains(role.default_prompt)) {
    fail(ErrorKind::bad_file, "{} has no prompt for its default_prompt_name, {}", kSentenceSettingsFile,
         settings["default_prompt_name"].excerpt());
  }
}

void expect_one_label(const Json& config) {
  int64_t labels = 0;
  if (const Json names = config["id2label"]) {
    names.for_each_member([&](const std::string&, const Json&) { ++labels; });
  } else {
    labels = config["num_labels"].integer_or(2, 0, INT32_MAX);
  }
  if (labels != 1) {
    fail(ErrorKind::unsupported, "the model is a classifier ({}) with {} labels, and a reranker has one",
         config["architectures"].at(0).excerpt(), labels);
  }
}

// For a folder whose modules, if it has any, end with the transformer.
void infer_from_class(const std::filesystem::path& folder, const Json& config, bool has_modules, Role& role) {
  const bool is_qwen_reranker =
      config["model_type"].string_or("") == "qwen3" && is_named_with(folder, kQwenRerankerName);
  if (is_classifier_class(config) && (role.is_encoder || is_qwen_reranker || has_modules)) {
    expect_one_label(config);
    role.pooling = Role::Pooling::rank;
    role.has_classifier = true;
  } else if (has_modules) {
    fail(ErrorKind::unsupported, "a model with no Pooling in its {} is not supported", kModulesFile);
  } else if (role.is_encoder) {
    if (config["architectures"].at(0) && !has_headless_class(config))
      fail(ErrorKind::unsupported, "the architecture {} neither embeds nor reranks",
           config["architectures"].at(0).excerpt());
    role.pooling = Role::Pooling::mean;
  } else if (!is_language_model_class(config)) {
    fail(ErrorKind::unsupported,
         "the architecture {} does not generate text, and has no {} that makes it an embedding "
         "model or a reranker",
         config["architectures"].at(0).excerpt(), kModulesFile);
  } else if (is_qwen_reranker) {  // as it was first published
    role.pooling = Role::Pooling::rank;
  }
}

}  // namespace

bool needs_modules(const Json& config) {
  if (is_block_drafter(config)) return false;
  if (config["architectures"].at(0)) return has_headless_class(config);
  return config["model_type"].string_or("").find("bert") != std::string::npos;
}

bool is_classifier_class(const Json& config) { return class_ends_with(config, {"ForSequenceClassification"}); }

Role read_role(const std::filesystem::path& folder, const Json& config) {
  Role role;
  if (is_block_drafter(config)) return role;
  const std::vector<SentenceModule> modules = sentence_modules(folder);
  read_modules(folder, modules, role);
  const Architecture& architecture = architecture_of(config);
  role.is_encoder = architecture.is_encoder;
  if (role.generates()) infer_from_class(folder, config, !modules.empty(), role);
  if (role.generates()) return role;
  if (role.is_encoder && !role.answers.empty())
    fail(ErrorKind::unsupported, "the module LogitScore is not supported after an encoder");
  // Such code often lets a decoder attend both ways, with no trace in the settings. nomic-bert's is known.
  if (config["auto_map"]["AutoModel"] && &architecture != &kNomicBert)
    fail(ErrorKind::unsupported, "an embedding model or reranker with code of its own (auto_map) is not supported");
  if (modules.empty()) return role;
  read_transformer_settings(Json::load_optional(folder / kTransformerSettingsFile), role);
  read_sentence_settings(Json::load_optional(folder / kSentenceSettingsFile), role);
  return role;
}

}  // namespace hunch::hub
