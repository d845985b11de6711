#pragma once

#include <memory>

#include "text/tokenizer/subword_model.h"

namespace hunch::text {

// Byte-level BPE, the tokenizer type "gpt2". The result keeps no reference to the arguments.
std::unique_ptr<const SubwordModel> load_byte_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace hunch::text
