#pragma once

#include <optional>
#include <string>

#include "gguf/metadata.h"
#include "hub/json.h"

namespace hunch::hub {

// The value of tokenizer_keys::kPreTokenizer. Throws for a step or a pattern that it has no name for. `has_spaces` is
// false if the normalizer leaves none in the text.
gguf::Value::Strings read_pre_tokenizer(const Json& pre_tokenizer, bool has_spaces);

// The value of tokenizer.ggml.pre under which llama.cpp comes nearest to those steps, if it has one.
std::optional<std::string> llama_cpp_name(const gguf::Value::Strings& steps, bool ignores_merges);

}  // namespace hunch::hub
