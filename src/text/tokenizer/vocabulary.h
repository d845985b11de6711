#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hunch/types.h"

namespace hunch::text {

// Many short strings in one buffer, at a fraction of the memory of a vector of strings.
class StringTable {
 public:
  void push_back(std::string_view text) {
    bytes_ += text;
    offsets_.push_back(bytes_.size());
  }
  size_t size() const { return offsets_.size() - 1; }
  std::string_view operator[](size_t index) const {
    return std::string_view(bytes_).substr(offsets_.at(index), offsets_.at(index + 1) - offsets_[index]);
  }

 private:
  std::string bytes_;
  std::vector<size_t> offsets_ = {0};
};

// The values of tokenizer.ggml.token_type.
enum class TokenType : uint8_t { undefined, normal, unknown, control, user_defined, unused, byte };

inline bool is_control(TokenType type) { return type == TokenType::control || type == TokenType::unknown; }

// The tokens' spellings and types. It owns its text, and its const members are thread-safe.
class Vocabulary {
 public:
  Vocabulary() = default;
  explicit Vocabulary(const gguf::Metadata& metadata);

  int size() const { return static_cast<int>(types_.size()); }
  std::string_view text(Token token) const { return texts_[token]; }
  TokenType type(Token token) const { return types_.at(token); }
  std::optional<Token> find(std::string_view text) const;

  void set_type(Token token, TokenType type) { types_.at(token) = type; }

 private:
  static constexpr Token kFree = -1;

  // The slot that holds `text`, or the free one where it belongs.
  size_t slot_of(std::string_view text) const;

  StringTable texts_;
  std::vector<TokenType> types_;
  std::vector<Token> slots_ = {kFree};  // open addressing; a power of two in size, at most half full
};

// The list under `key`, which may be absent. Throws for an id outside a vocabulary of `size` tokens.
std::vector<Token> read_token_ids(const gguf::Metadata& metadata, std::string_view key, int size);

// Appends `spelling` with a space for each U+2581.
void append_with_spaces(std::string_view spelling, std::string& bytes);

std::string byte_name(char byte);
// The byte that a spelling such as "<0x0A>" names. Throws for any other spelling.
char named_byte(std::string_view spelling);

}  // namespace hunch::text
