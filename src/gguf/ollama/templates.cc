#include "gguf/ollama/templates.h"

#include <algorithm>

namespace hunch::gguf::ollama {
namespace {

// Ollama's name for the renderer, or ours for a family that it gives a Go template. Empty for any other model.
std::string_view usual_renderer(const Metadata& keys) {
  const std::string_view architecture = keys.string("general.architecture").value_or("");
  const Value::Strings* tokens = keys.strings("tokenizer.ggml.tokens");
  const auto has = [&](std::string_view marker) {
    return tokens != nullptr && std::ranges::find(*tokens, marker) != tokens->end();
  };
  if (architecture == "gemma3" && has("<start_of_turn>") && !has("<start_function_call>")) return "gemma3";
  if (architecture == "gemma4" && has("<|turn>")) return "gemma4";
  if (architecture == "gpt-oss" && has("<|channel|>")) return "harmony";
  // Each version of Mistral's tokenizer has its own form of calls, and adds markers.
  if (architecture == "mistral3" && has("[SYSTEM_PROMPT]"))
    return has("[THINK]") ? "mistral-v13" : has("[ARGS]") ? "mistral-v11" : "mistral-v7";
  if (architecture.starts_with("qwen35") && has("<|im_start|>")) return "qwen3.5";
  if (architecture.starts_with("nemotron_h") && has("<|im_start|>")) return "nemotron-3-nano";
  if (architecture.starts_with("lfm2") && has("<|im_start|>")) return "lfm2";
  if (architecture == "deepseek2" && has("[gMASK]") && has("<arg_key>")) return "glm-4.7";
  return "";
}

std::string joined(std::string_view first, std::string_view second, std::string_view third = {}) {
  return std::string(first).append(second).append(third);
}

}  // namespace

std::optional<std::string> built_in_template(const Metadata& keys, std::string_view renderer) {
  if (renderer.empty()) renderer = usual_renderer(keys);
  if (renderer == "gemma4") {  // only E2B and E4B give each layer an input of its own
    renderer =
        keys.integer("gemma4.embedding_length_per_layer_input").value_or(0) > 0 ? "gemma4-small" : "gemma4-large";
  }
  if (renderer == "gemma3") return std::string(kGemma3Template);
  if (renderer == "gemma4-small") return joined("{% set is_large = false %}", kGemma4Template);
  if (renderer == "gemma4-large") return joined("{% set is_large = true %}", kGemma4Template);
  if (renderer == "harmony") return std::string(kGptOssTemplate);
  if (renderer == "mistral-v7") return joined(kMistralV7, kMistralTemplate);
  if (renderer == "mistral-v11") return joined(kMistralV11, kMistralTemplate);
  if (renderer == "mistral-v13") return joined(kMistralV13, kMistralTemplate);
  if (renderer == "qwen3.5") return joined("{% set is_38 = false %}", kXmlCallMacros, kQwen35Template);
  if (renderer == "qwen3.8") return joined("{% set is_38 = true %}", kXmlCallMacros, kQwen35Template);
  if (renderer == "nemotron-3-nano") return joined(kXmlCallMacros, kNemotronTemplate);
  if (renderer == "glm-4.7") return std::string(kGlm47Template);
  if (renderer == "lfm2" || renderer == "lfm2-thinking") return std::string(kLfm2Template);
  return std::nullopt;
}

}  // namespace hunch::gguf::ollama
