#pragma once

#include <string_view>

#include "gguf/metadata.h"
#include "text/jinja/value.h"
#include "text/tokenizer/tokenizer.h"

// What a model file contributes to a render: its template and the texts of its special tokens.
namespace hunch::text {

// Points into `metadata`. Throws if the model has no template.
std::string_view model_template(const gguf::Metadata& metadata, bool for_tools);

bool has_tools(const jinja::Dict& variables);

// Adds `bos_token` and the like, where `variables` lacks them.
void add_token_texts(const Tokenizer& tokenizer, jinja::Dict& variables);

}  // namespace hunch::text
