#pragma once

#include "hub/convert/special_tokens.h"
#include "hub/convert/vocabulary.h"
#include "hub/json.h"

namespace hunch::hub {

// Lays the added tokens of tokenizer.json, tokenizer_config.json and added_tokens.json (`ids_by_text`, which may be
// null) over the vocabulary. One past the end of the embedding table is dropped: Gemma 3's text models list such an
// image token.
void add_listed_tokens(const Json& ids_by_text, const TokenizerFiles& files, Vocabulary& vocabulary);

}  // namespace hunch::hub
