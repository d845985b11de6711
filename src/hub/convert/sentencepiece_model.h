#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "hub/convert/vocabulary.h"

namespace hunch::hub {

// What conversion needs of a tokenizer.model.
struct SentencePieceModel {
  // The largest real files take under 5 MiB.
  static constexpr size_t kMaxBytes = 64 << 20;

  std::vector<Vocabulary::Entry> pieces;
  bool adds_leading_space = true;
  // Each may name no piece.
  int32_t unknown_id = 0;
  int32_t bos_id = 1;
  int32_t eos_id = 2;
};

// Throws unless `bytes` is a BPE model with byte fallback whose normaliser only spells spaces as U+2581. `source` names
// the file in errors.
SentencePieceModel parse_sentencepiece_model(std::string_view bytes, std::string_view source);

}  // namespace hunch::hub
