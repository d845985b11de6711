#pragma once

#include <filesystem>

#include "gguf/metadata.h"
#include "hub/json.h"

namespace hunch::hub {

// Whether tokenizer.model and added_tokens.json count, if they are there. Beside a byte-level tokenizer.json they do
// not.
bool reads_sentencepiece_files(const std::filesystem::path& folder);

// Adds the `tokenizer.*` keys for the model in `folder`: the vocabulary, the special tokens and the chat template.
// `config` and `generation` are its config.json and generation_config.json.
void convert_tokenizer(const std::filesystem::path& folder, const Json& config, const Json& generation,
                       gguf::Metadata& metadata);

// From the folder's template files, and this setting of its tokenizer_config.json.
void set_chat_template(const std::filesystem::path& folder, const Json& setting, gguf::Metadata& metadata);

// The `tokenizer.*` keys and `general.name` for the model in `folder`, whatever its architecture. Reads no weights, and
// needs no config.json.
gguf::Metadata read_tokenizer(const std::filesystem::path& folder);

}  // namespace hunch::hub
