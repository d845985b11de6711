// Renders a template with variables exactly as they are given, to show what it writes.
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "gguf/metadata.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

// `context_json` is a JSON object of the template's variables, in which null is none. With a tokenizer, `bos_token` and
// the like are supplied where the context lacks them. `now` replaces the local time.
std::string render_template(std::string_view source, std::string_view context_json,
                            const Tokenizer* tokenizer = nullptr, std::optional<std::tm> now = std::nullopt);

// The model's template for this context: the one for tool use, if it has one and the context has tools. The result
// points into `metadata`. Throws if the model has no template.
std::string_view template_source(const gguf::Metadata& metadata, std::string_view context_json);

}  // namespace hunch::text
