#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizer/subword_model.h"

namespace hunch::text {

// Byte-level BPE, the tokenizer type "gpt2". The result keeps no reference to the arguments.
std::unique_ptr<const SubwordModel> load_byte_bpe(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

// Writes bytes in GPT-2's printable alphabet, as such vocabularies do: " a" is "Ġa".
std::string spell_bytes(std::string_view bytes);

}  // namespace hunch::text
