#pragma once

#include <optional>

#include "gguf/metadata.h"
#include "hub/convert/vocabulary.h"
#include "hub/json.h"

namespace hunch::hub {

// A folder's JSON files. Each is null if it is absent.
struct TokenizerFiles {
  Json tokenizer;   // tokenizer.json
  Json settings;    // tokenizer_config.json
  Json config;      // config.json
  Json generation;  // generation_config.json
};

// What holds where those files say nothing.
struct SpecialDefaults {
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::optional<Token> unknown;
  bool adds_bos = false;
};

// Sets the ids of the tokens that have a role, and whether BOS and EOS are added.
void set_special_tokens(const Vocabulary& vocabulary, const TokenizerFiles& files, const SpecialDefaults& defaults,
                        gguf::Metadata& metadata);

}  // namespace hunch::hub
