#include "text/tokenizer/character_model.h"

#include "base/hash.h"

namespace hunch::text {
namespace {

// By its first byte alone, as in llama.cpp, so a bad lead byte swallows its neighbours.
std::string_view character_at(std::string_view text, size_t offset) {
  const auto lead = static_cast<uint8_t>(text[offset]);
  return text.substr(offset, lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4);
}

// Calls `visit(offset, hash)` for each place between two characters, with a hash of the two.
template <class Visit>
void for_each_pair(std::string_view text, const Visit& visit) {
  uint64_t pair = 0;
  for (size_t offset = 0; offset < text.size();) {
    const std::string_view character = character_at(text, offset);
    uint32_t bytes = 0;
    for (const char byte : character) bytes = bytes << 8 | static_cast<uint8_t>(byte);
    pair = pair << 32 | bytes;
    if (offset > 0) visit(offset, mix_bits(pair));
    offset += character.size();
  }
}

}  // namespace

CharacterModel::CharacterModel(const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) allow(vocabulary.text(token));
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = vocabulary.find(byte_name(static_cast<char>(byte)));
}

void CharacterModel::allow(std::string_view spelling) {
  for_each_pair(spelling, [&](size_t /*offset*/, uint64_t hash) { pairs_.set(hash % kPairBits); });
}

void CharacterModel::encode_text(std::string_view text, Run& run) const {
  size_t begin = 0;
  const auto cut_at = [&](size_t end) {
    const std::string_view word = text.substr(begin, end - begin);
    run.cache.append(word, [&] { encode_word(word, run); });
    begin = end;
  };
  for_each_pair(text, [&](size_t offset, uint64_t hash) {
    if (!pairs_[hash % kPairBits]) cut_at(offset);
  });
  cut_at(text.size());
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

void CharacterModel::decode(std::string_view spelling, std::string& bytes) const {
  for (size_t space = 0; (space = spelling.find(kSpace)) != spelling.npos;) {
    bytes.append(spelling.substr(0, space)) += ' ';
    spelling.remove_prefix(space + kSpace.size());
  }
  bytes += spelling;
}

}  // namespace hunch::text
