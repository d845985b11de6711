#pragma once

#include "gguf/metadata.h"
#include "hub/convert/special_tokens.h"
#include "hub/convert/vocabulary.h"

// The tokenizers of encoders: WordPiece, which is GGUF's type `bert`, and Unigram, which is `t5`.
namespace hunch::hub {

// Whether a tokenizer.json has either model.
bool is_encoder_tokenizer(const Json& tokenizer);

// `vocabulary` starts empty.
void convert_encoder_tokenizer(const TokenizerFiles& files, Vocabulary vocabulary, gguf::Metadata& metadata);

}  // namespace hunch::hub
