#pragma once

#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hub/json.h"

// The parts of tokenizer.json that are read alike for every kind of vocabulary.
namespace hunch::hub {

// Throws unless `model` is BPE that marks neither the start nor the end of a word.
void expect_plain_bpe(const Json& model);

// Each as "left right".
gguf::Value::Strings read_merges(const Json& merges);

// The steps of a normalizer or a pre-tokenizer in order. A Sequence keeps its parts under `list_key`.
std::vector<Json> flatten_steps(const Json& step, std::string_view list_key);

[[noreturn]] void refuse_normalizer(const Json& normalizer);
[[noreturn]] void refuse_pre_tokenizer(const Json& pre_tokenizer);

}  // namespace hunch::hub
