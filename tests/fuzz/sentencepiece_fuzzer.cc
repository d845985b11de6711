// Any bytes give either a hunch::Error, or a tokenizer.model whose pieces a GGUF file can hold.
#include <cassert>
#include <cmath>

#include "hub/convert/sentencepiece_model.h"
#include "hunch/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using hunch::hub::TokenType;
  hunch::hub::SentencePieceModel model;
  try {
    model = hunch::hub::parse_sentencepiece_model({reinterpret_cast<const char*>(data), size}, "input");
  } catch (const hunch::Error&) {
    return 0;
  }
  assert(!model.pieces.empty());
  for (const auto& piece : model.pieces) {
    assert(!piece.text.empty() && std::isfinite(piece.score));
    assert(piece.type >= TokenType::normal && piece.type <= TokenType::byte);
  }
  return 0;
}
