#include "text/tokenizer/character_model.h"

namespace hunch::text {

CharacterModel::CharacterModel(const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) allow(vocabulary.text(token));
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary.find(byte_name(static_cast<char>(byte)));
}

void CharacterModel::encode_text(std::string_view text, Run& run) const {
  pairs_.for_each_part(text, [&](std::string_view word) { run.cache.append(word, [&] { encode_word(word, run); }); });
}

void CharacterModel::encode_word(std::string_view word, Run& run) const {
  run.symbols.clear();
  run.offsets.assign(1, 0);
  while (run.offsets.back() < word.size()) {
    const std::string_view character = character_at(word, run.offsets.back());
    const std::optional<Token> token = run.vocabulary.find(character);
    run.symbols.push_back(token ? *token : non_token_symbol(character));
    run.offsets.push_back(run.offsets.back() + character.size());
  }
  merge(word, run);

  bool is_token = false;  // the symbol that covers this position
  for (size_t position = 0; position < run.symbols.size(); ++position) {
    if (const Symbol symbol = run.symbols[position]; symbol != Merger::kAbsorbed) {
      is_token = symbol < run.vocabulary.size();
      if (is_token) run.tokens.push_back(symbol);
    }
    for (size_t offset = run.offsets[position]; !is_token && offset < run.offsets[position + 1]; ++offset) {
      if (const std::optional<Token> named = byte_tokens_[static_cast<uint8_t>(word[offset])]) {
        run.tokens.push_back(*named);
      } else {
        emit_unnamed(word[offset], run);
      }
    }
  }
}

}  // namespace hunch::text
