#include "hub/convert/vocabulary.h"

#include <algorithm>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"

namespace hunch::hub {

Vocabulary::Entry& Vocabulary::entry(int64_t id) {
  if (id >= kMaxTokens)
    fail(ErrorKind::bad_file, "the tokenizer has the id {}, and the limit is {}", id, kMaxTokens - 1);
  if (!has_room_for(id)) {
    fail(ErrorKind::bad_file, "the tokenizer has the id {}, but the model's vocab_size is {}", id, entries_.size());
  }
  if (id >= std::ssize(entries_)) entries_.resize(id + 1);
  return entries_[id];
}

void Vocabulary::add_normal_tokens(const Json& ids) {
  std::vector<bool> is_given(kMaxTokens);
  ids.for_each_member([&](const std::string& text, const Json& number) {
    const int64_t id = number.integer(0, INT32_MAX);
    Entry& token = entry(id);
    if (is_given[id]) fail(ErrorKind::bad_file, "the tokenizer gives the id {} to two tokens", id);
    is_given[id] = true;
    if (token.text != text || text.empty()) token = {text, TokenType::normal};
  });
}

std::optional<Token> Vocabulary::find(const Json& token) const {
  if (!token) return std::nullopt;
  const std::string text = (token.is_object() ? token["content"] : token).string();
  for (Token id = 0; id < std::ssize(entries_); ++id) {
    if (text_of(id) == text) return id;
  }
  return std::nullopt;
}

std::vector<Token> Vocabulary::valid_ids(const Json& ids) const {
  std::vector<Token> valid;
  const size_t count = ids.is_array() ? ids.size() : 1;
  for (size_t i = 0; i < count; ++i) {
    const int64_t id = (ids.is_array() ? ids.at(i) : ids).integer_or(-1, INT32_MIN, INT32_MAX);
    if (id >= 0 && id < std::ssize(entries_)) valid.push_back(static_cast<Token>(id));
  }
  return valid;
}

// Embedding tables are often padded to a round size.
std::string Vocabulary::text_of(Token id) const {
  const Entry& token = entries_[id];
  return token.type == TokenType::unused && token.text.empty() ? fmt::format("[PAD{}]", id) : token.text;
}

void Vocabulary::write_texts_and_types(gguf::Metadata& metadata) const {
  gguf::Value::Strings texts(entries_.size());
  gguf::Value::Integers types(entries_.size());
  for (Token id = 0; id < std::ssize(entries_); ++id) {
    texts[id] = text_of(id);
    types[id] = static_cast<int64_t>(entries_[id].type);
  }
  metadata.set_strings("tokenizer.ggml.tokens", std::move(texts));
  metadata.set_i32s("tokenizer.ggml.token_type", std::move(types));
}

void Vocabulary::write_added_tokens(gguf::Metadata& metadata) const {
  gguf::Value::Integers ids, flags;
  for (Token id = 0; id < std::ssize(entries_); ++id) {
    if (const std::optional<int> added = entries_[id].added_flags) {
      ids.push_back(id);
      flags.push_back(*added);
    }
  }
  if (ids.empty()) return;
  metadata.set_i32s(gguf::tokenizer_keys::kAddedIds, std::move(ids));
  metadata.set_i32s(gguf::tokenizer_keys::kAddedFlags, std::move(flags));
}

void Vocabulary::write_scores(gguf::Metadata& metadata) const {
  gguf::Value::Reals scores(entries_.size());
  std::ranges::transform(entries_, scores.begin(), &Entry::score);
  metadata.set("tokenizer.ggml.scores", {gguf::ValueType::f32, /*is_array=*/true, std::move(scores)});
}

bool looks_like_marker(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<｜") && text.ends_with("｜>"));
}

}  // namespace hunch::hub
