#pragma once

#include <filesystem>

#include "gguf/metadata.h"
#include "hub/convert/special_tokens.h"
#include "hub/convert/vocabulary.h"

namespace hunch::hub {

// Adds the keys of a vocabulary that spells a space as U+2581 and falls back to bytes: GGUF's types `llama` and
// `gemma4`. Its tokens and steps come from the folder's tokenizer.json, as in transformers, or else from
// tokenizer.model. `vocabulary` starts empty.
void convert_piece_tokenizer(const std::filesystem::path& folder, const TokenizerFiles& files, Vocabulary vocabulary,
                             gguf::Metadata& metadata);

}  // namespace hunch::hub
