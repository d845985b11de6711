#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hub/json.h"
#include "hunch/types.h"

namespace hunch::hub {

// GGUF's numbers, which are SentencePiece's too.
enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

// The tokens of a model by id, while they are gathered from its files.
class Vocabulary {
 public:
  static constexpr int kMaxTokens = 1 << 20;

  struct Entry {
    std::string text;  // empty where no token has the id
    TokenType type = TokenType::unused;
    float score = 0;
    std::optional<int> added_flags;  // of tokenizer_keys::AddedFlag, if it is an added token
  };

  // `rows` is the size of the embedding table. If that is not known, the vocabulary ends at its highest id.
  explicit Vocabulary(std::optional<int> rows) : entries_(rows.value_or(0)), rows_(rows) {}

  bool has_room_for(int64_t id) const { return !rows_ || id < *rows_; }
  // Throws if there is no room for it, or if it is past the limit.
  Entry& entry(int64_t id);
  std::vector<Entry>& entries() { return entries_; }
  const std::vector<Entry>& entries() const { return entries_; }

  // Adds the `model.vocab` of a tokenizer.json as normal tokens. One that is there already keeps its type and score.
  void add_normal_tokens(const Json& ids);

  // `token` is a text, an object that holds one, or null.
  std::optional<Token> find(const Json& token) const;
  // `ids` is an id, a list of them, or null. Some models write -1 for "none".
  std::vector<Token> valid_ids(const Json& ids) const;

  void write_texts_and_types(gguf::Metadata& metadata) const;
  void write_added_tokens(gguf::Metadata& metadata) const;
  void write_scores(gguf::Metadata& metadata) const;

 private:
  std::string text_of(Token id) const;

  std::vector<Entry> entries_;
  std::optional<int> rows_;
};

// Many models forget to flag their markers as special. llama.cpp goes by the look too.
bool looks_like_marker(std::string_view text);

}  // namespace hunch::hub
