#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gguf/metadata.h"

// Ollama writes the prompts of these families in Go, so their files often have no Jinja template. hunch's own give the
// same text as the makers' templates, for conversations without images.
namespace hunch::gguf::ollama {

// Set if tokenizer.chat_template is one of them, and not the model's.
inline constexpr const char* kHasBuiltInTemplate = "tokenizer.hunch.has_built_in_template";

// The one for a RENDERER of Ollama's, or without that for the file's architecture and markers, if there is one.
std::optional<std::string> built_in_template(const Metadata& keys, std::string_view renderer = {});

// Their sources. A variant is chosen by a line before the source, which sets variables or defines macros.
extern const std::string_view kGemma3Template, kGemma4Template, kGptOssTemplate;
extern const std::string_view kMistralTemplate, kMistralV7, kMistralV11, kMistralV13;
extern const std::string_view kXmlCallMacros, kQwen35Template, kNemotronTemplate, kGlm47Template, kLfm2Template;

}  // namespace hunch::gguf::ollama
