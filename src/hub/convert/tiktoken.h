#pragma once

#include <filesystem>

#include "gguf/metadata.h"
#include "hub/convert/special_tokens.h"
#include "hub/convert/vocabulary.h"

namespace hunch::hub {

// Adds the keys for a tiktoken.model, whose lines are a token's bytes in Base64 and its rank. The file has no pattern
// for words, so this throws unless the settings show it to be Moonshot's. `vocabulary` starts empty.
void convert_tiktoken(const std::filesystem::path& file, const TokenizerFiles& files, Vocabulary vocabulary,
                      gguf::Metadata& metadata);

}  // namespace hunch::hub
