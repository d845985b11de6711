#include "text/tokenizer/vocabulary.h"

#include <bit>
#include <charconv>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"

namespace hunch::text {
namespace {

constexpr size_t kMaxTokens = 1 << 22;  // 16 times the largest vocabularies in use
constexpr size_t kMaxTokenBytes = 1 << 16;

TokenType to_token_type(int64_t value) {
  return value >= 0 && value <= static_cast<int>(TokenType::byte) ? static_cast<TokenType>(value)
                                                                  : TokenType::undefined;
}

std::string with_spaces_marked(std::string_view text) {
  std::string marked;
  for (const char byte : text) byte == ' ' ? marked += gguf::tokenizer_keys::kSpaceMark : marked += byte;
  return marked;
}

}  // namespace

Vocabulary::Vocabulary(const gguf::Metadata& metadata) {
  const auto* texts = metadata.strings("tokenizer.ggml.tokens");
  if (!texts || texts->empty()) fail(ErrorKind::bad_file, "tokenizer.ggml.tokens is missing or empty");
  if (texts->size() > kMaxTokens) fail(ErrorKind::bad_file, "the vocabulary has more than {} tokens", kMaxTokens);
  const auto* types = metadata.integers("tokenizer.ggml.token_type");
  if (types && types->size() < texts->size()) {
    fail(ErrorKind::bad_file, "tokenizer.ggml.token_type has {} entries for {} tokens", types->size(), texts->size());
  }

  std::vector<bool> is_respelled(texts->size());
  for (const Token token :
       read_token_ids(metadata, gguf::tokenizer_keys::kRespelledIds, static_cast<int>(texts->size())))
    is_respelled[token] = true;

  slots_.assign(std::bit_ceil(2 * texts->size()), kFree);
  for (Token token = 0; token < texts->size(); ++token) {
    const std::string& stored = (*texts)[token];
    if (stored.size() > kMaxTokenBytes)
      fail(ErrorKind::bad_file, "the text of token {} has more than {} bytes", token, kMaxTokenBytes);
    if (stored.empty()) {
      texts_.push_back(fmt::format("[EMPTY_{}]", token));
    } else {
      is_respelled[token] ? texts_.push_back(with_spaces_marked(stored)) : texts_.push_back(stored);
    }
    types_.push_back(types ? to_token_type((*types)[token]) : TokenType::normal);
    Token& slot = slots_[slot_of(text(token))];
    if (slot != kFree) fail(ErrorKind::bad_file, "tokens {} and {} have the same text", slot, token);
    slot = token;
  }
}

std::optional<Token> Vocabulary::find(std::string_view text) const {
  const Token token = slots_[slot_of(text)];
  return token == kFree ? std::nullopt : std::optional(token);
}

size_t Vocabulary::slot_of(std::string_view text) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(text) & mask;
  while (slots_[slot] != kFree && texts_[slots_[slot]] != text) slot = (slot + 1) & mask;
  return slot;
}

std::vector<Token> read_token_ids(const gguf::Metadata& metadata, std::string_view key, int size) {
  const auto* ids = metadata.integers(key);
  if (ids == nullptr) return {};
  std::vector<Token> tokens;
  tokens.reserve(ids->size());
  for (const int64_t id : *ids) {
    if (id < 0 || id >= size) fail(ErrorKind::bad_file, "{} has the id {}, which is outside the vocabulary", key, id);
    tokens.push_back(static_cast<Token>(id));
  }
  return tokens;
}

void append_with_spaces(std::string_view spelling, std::string& bytes) {
  using gguf::tokenizer_keys::kSpaceMark;
  for (size_t space = 0; (space = spelling.find(kSpaceMark)) != spelling.npos;) {
    bytes.append(spelling.substr(0, space)) += ' ';
    spelling.remove_prefix(space + kSpaceMark.size());
  }
  bytes += spelling;
}

std::string byte_name(char byte) { return fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte)); }

char named_byte(std::string_view spelling) {
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>')) {
    uint8_t byte = 0;
    if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) return static_cast<char>(byte);
  }
  fail(ErrorKind::bad_file, "the byte token '{}' is not of the form <0xXX>", spelling);
}

}  // namespace hunch::text
