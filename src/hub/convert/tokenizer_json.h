#pragma once

#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hub/convert/vocabulary.h"
#include "hub/json.h"

// The parts of tokenizer.json that are read alike for every kind of vocabulary.
namespace hunch::hub {

// Both are false for null.
bool has_vocab(const Json& tokenizer);
bool is_byte_level(const Json& tokenizer);

// Throws unless `model` is BPE that marks neither the start nor the end of a word, and drops no merges at random.
void expect_plain_bpe(const Json& model);

// Writes the merges of `model`, each as "left right", and the settings that say how they apply.
void write_bpe_model(const Json& model, const Vocabulary& vocabulary, gguf::Metadata& metadata);

// The value of tokenizer_keys::kNormalizer. Throws for a step that it has no name for.
gguf::Value::Strings read_normalizer(const Json& normalizer);
void write_steps(gguf::Value::Strings normalizer, gguf::Value::Strings pre_tokenizer, gguf::Metadata& metadata);

// The steps of a normalizer or a pre-tokenizer in order. A Sequence keeps its parts under `list_key`.
std::vector<Json> flatten_steps(const Json& step, std::string_view list_key);

[[noreturn]] void refuse_pre_tokenizer(const Json& pre_tokenizer);

}  // namespace hunch::hub
