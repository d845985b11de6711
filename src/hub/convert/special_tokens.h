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

  // Whether transformers lets `legacy` and `add_prefix_space` of the settings change the tokenizer's steps. It takes
  // the tokenizer.json of its generic classes, of Gemma and of Phi-3 as it is.
  bool settings_change_steps() const;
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
