#include "hub/convert/tokenizer.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/added_tokens.h"
#include "hub/convert/architecture.h"
#include "hub/convert/deepseek_v4_template.h"
#include "hub/convert/encoder_tokenizer.h"
#include "hub/convert/piece_tokenizer.h"
#include "hub/convert/pre_tokenizer.h"
#include "hub/convert/special_tokens.h"
#include "hub/convert/tiktoken.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/convert/word_list.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxTemplateBytes = 1 << 20;

// A model that also takes images keeps the sizes of its text part apart.
std::optional<int> embedding_rows(const Json& config) {
  const Json text = config["vocab_size"] ? config : config["text_config"];
  if (!text["vocab_size"]) return std::nullopt;
  return vocabulary_size(text);
}

// Three names share Llama 3's pattern. They differ in taking a whole word first, and in assuming a BOS token.
std::string llama3_variant(const TokenizerFiles& files, bool has_bos) {
  // Early Llama 3 files lack ignore_merges, though the model was trained with it.
  if (files.config["model_type"].string_or("") == "llama") return "llama-bpe";
  if (!files.tokenizer["model"]["ignore_merges"].flag_or(false)) return "chatglm-bpe";
  return has_bos ? "llama-bpe" : "glm4";
}

// llama.cpp normalizes nothing. That is let pass for NFC, which changes few texts. Otherwise a name that it does not
// know makes it refuse the file, where it would give other ids.
std::string name_for_llama_cpp(const TokenizerFiles& files, const gguf::Value::Strings& normalizer,
                               const gguf::Value::Strings& steps, bool has_bos) {
  const auto name = llama_cpp_name(steps, files.tokenizer["model"]["ignore_merges"].flag_or(false));
  if (!name || std::ranges::count(normalizer, "NFC") != std::ssize(normalizer)) return "hunch";
  return name == "llama-bpe" ? llama3_variant(files, has_bos) : *name;
}

gguf::Value::Strings read_byte_level_steps(const TokenizerFiles& files) {
  const Json pre_tokenizer = files.tokenizer["pre_tokenizer"];
  gguf::Value::Strings steps = read_pre_tokenizer(pre_tokenizer, /*has_spaces=*/true);
  if (std::ranges::count(steps, "bytes") == 0) {
    fail(ErrorKind::unsupported, "the tokenizer has no byte_fallback, and its pre-tokenizer no ByteLevel: {}",
         pre_tokenizer.excerpt());
  }
  const Json adds_space = files.settings["add_prefix_space"];
  if (adds_space && files.settings_change_steps() && pre_tokenizer["type"].string() == "ByteLevel") {
    std::erase(steps, "prefix-space");
    if (adds_space.flag_or(false)) steps.insert(steps.begin(), "prefix-space");
  }
  return steps;
}

void convert_byte_level(const TokenizerFiles& files, Vocabulary vocabulary, gguf::Metadata& metadata) {
  const Json model = files.tokenizer["model"];
  expect_plain_bpe(model);
  const gguf::Value::Strings steps = read_byte_level_steps(files);
  const gguf::Value::Strings normalizer = read_normalizer(files.tokenizer["normalizer"]);
  vocabulary.add_normal_tokens(model["vocab"]);
  add_listed_tokens(Json::parse("null", kAddedTokensFile), files, vocabulary);
  vocabulary.write_texts_and_types(metadata);
  vocabulary.write_added_tokens(metadata);
  set_special_tokens(vocabulary, files, {}, metadata);
  const bool has_bos = metadata.integer("tokenizer.ggml.bos_token_id").has_value();
  metadata.set_string("tokenizer.ggml.model", "gpt2");
  metadata.set_string("tokenizer.ggml.pre", name_for_llama_cpp(files, normalizer, steps, has_bos));
  write_steps(normalizer, steps, metadata);
  write_bpe_model(model, vocabulary, metadata);
}

// sentence-transformers may lower the case before the tokenizer's own steps.
void apply_sentence_settings(const Json& settings, gguf::Metadata& metadata) {
  if (!settings["do_lower_case"].flag_or(false)) return;
  const auto* stated = metadata.strings(gguf::tokenizer_keys::kNormalizer);
  gguf::Value::Strings steps = stated != nullptr ? *stated : gguf::Value::Strings();
  if (std::ranges::count(steps, "Lowercase") > 0) return;
  steps.insert(steps.begin(), "Lowercase");
  metadata.set_strings(gguf::tokenizer_keys::kNormalizer, std::move(steps));
  metadata.set_flag(gguf::tokenizer_keys::kLowercase, true);
  if (metadata.string("tokenizer.ggml.model") == "gpt2") metadata.set_string("tokenizer.ggml.pre", "hunch");
}

// `templates` is one template, a list of named ones, an object of them by name, or null.
std::optional<std::string> named_template(const Json& templates, std::string_view name) {
  if (templates.is_string()) return name == "default" ? std::optional(templates.string()) : std::nullopt;
  if (templates.is_object()) return templates[name] ? std::optional(templates[name].string()) : std::nullopt;
  for (size_t i = 0; i < templates.size(); ++i) {
    if (templates.at(i)["name"].string() == name) return templates.at(i)["template"].string();
  }
  return std::nullopt;
}

}  // namespace

// As in transformers, .jinja files take the place of the whole setting, which may be a list of named templates. Only
// the processors of models that also take images read chat_template.json, so that comes last.
void set_chat_template(const std::filesystem::path& folder, const Json& setting, gguf::Metadata& metadata) {
  const auto file = [&](const char* name) {
    return is_file(folder / name) ? std::optional(read_text(folder / name, kMaxTemplateBytes)) : std::nullopt;
  };
  std::optional<std::string> usual = file(kDefaultTemplateFile), for_tools = file(kToolTemplateFile);
  if (!usual) usual = file(kChatTemplateFile);
  const auto fill_from = [&](const Json& templates) {
    usual = named_template(templates, "default");
    if (!for_tools) for_tools = named_template(templates, "tool_use");
  };
  if (!usual) fill_from(setting);
  if (!usual) fill_from(Json::load_optional(folder / kProcessorTemplateFile)["chat_template"]);

  const std::string key = "tokenizer.chat_template", tool_key = key + ".tool_use";
  if (usual) {
    metadata.set_string(key, *usual);
    metadata.erase(tool_key);  // an adapter's template replaces both of its base model's
  }
  if (for_tools) metadata.set_string(tool_key, *for_tools);
}

bool reads_sentencepiece_files(const std::filesystem::path& folder) {
  return !is_byte_level(Json::load_optional(folder / kTokenizerFile));
}

void convert_tokenizer(const std::filesystem::path& folder, const Json& config, const Json& generation,
                       gguf::Metadata& metadata) {
  if (!has_tokenizer(folder)) {
    fail(ErrorKind::not_found, "{} has neither {} nor {}", folder.string(), kTokenizerFile, kSentencePieceFile);
  }
  const bool has_only_words =
      !is_file(folder / kTokenizerFile) && !is_file(folder / kSentencePieceFile) && !is_file(folder / kTiktokenFile);
  const Json settings = Json::load_optional(folder / kTokenizerConfigFile);
  const TokenizerFiles files{
      has_only_words ? tokenizer_of_word_list(folder, settings) : Json::load_optional(folder / kTokenizerFile),
      settings, config, generation};
  Vocabulary vocabulary(embedding_rows(config));
  if (is_encoder_tokenizer(files.tokenizer)) {
    convert_encoder_tokenizer(files, std::move(vocabulary), metadata);
  } else if (is_byte_level(files.tokenizer)) {
    convert_byte_level(files, std::move(vocabulary), metadata);
  } else if (has_only_tiktoken(folder)) {
    convert_tiktoken(folder / kTiktokenFile, files, std::move(vocabulary), metadata);
  } else {
    convert_piece_tokenizer(folder, files, std::move(vocabulary), metadata);
  }
  apply_sentence_settings(Json::load_optional(folder / "sentence_bert_config.json"), metadata);
  // Decoding gives back the text, except that WordPiece forgets which punctuation had spaces around it.
  metadata.set_flag("tokenizer.ggml.clean_spaces", metadata.string("tokenizer.ggml.model") == "bert");
  set_chat_template(folder, files.settings["chat_template"], metadata);
  if (config["model_type"].string_or("") == "deepseek_v4" && !metadata.string("tokenizer.chat_template"))
    metadata.set_string("tokenizer.chat_template", std::string(kDeepSeekV4Template));
}

gguf::Metadata read_tokenizer(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::path origin = std::filesystem::canonical(folder, error);
  if (error) fail(ErrorKind::not_found, "cannot open {}: {}", folder.string(), error.message());
  gguf::Metadata metadata;
  // In the hub's cache the folder is named after a commit, and the one two levels up after the model.
  const bool is_snapshot = origin.parent_path().filename() == "snapshots";
  metadata.set_string("general.name", (is_snapshot ? origin.parent_path().parent_path() : origin).filename().string());
  convert_tokenizer(folder, Json::load_optional(folder / kConfigFile),
                    Json::load_optional(folder / kGenerationConfigFile), metadata);
  return metadata;
}

}  // namespace hunch::hub
