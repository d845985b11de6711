#pragma once

#include <string>
#include <string_view>

#include "hub/convert/special_tokens.h"
#include "hub/convert/vocabulary.h"
#include "hub/json.h"

namespace hunch::hub {

// How SentencePiece spells a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

// A user-defined token is matched before spaces are spelled as marks, so its text must have real ones.
std::string with_real_spaces(std::string_view text);

// Lays the added tokens of added_tokens.json (`ids_by_text`), tokenizer.json and tokenizer_config.json over the pieces,
// in that order. One past the end of the embedding table is dropped: Gemma 3's text models list such an image token.
void add_pieces(const Json& ids_by_text, const TokenizerFiles& files, Vocabulary& vocabulary);

}  // namespace hunch::hub
