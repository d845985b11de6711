#include "hub/convert/added_pieces.h"

#include <charconv>

#include "base/error.h"

namespace hunch::hub {
namespace {

constexpr float kAddedScore = -1000;  // as llama.cpp writes it

// Gemma leaves these unflagged too.
bool looks_like_control(std::string_view text) {
  return looks_like_marker(text) || text == "<pad>" || text == "<mask>" || text == "<2mass>" || text == "[@BOS@]" ||
         (text.starts_with("<unused") && text.ends_with('>'));
}

void add_piece(int64_t id, const std::string& text, bool is_special, Vocabulary& vocabulary) {
  if (!vocabulary.has_room_for(id)) return;
  if (is_special || looks_like_control(text)) {
    vocabulary.entry(id) = {text, TokenType::control, kAddedScore};
  } else {
    vocabulary.entry(id) = {with_real_spaces(text), TokenType::user_defined, kAddedScore};
  }
}

int64_t parse_id(const std::string& text) {
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorKind::bad_file, "the tokenizer's added_tokens_decoder has the key \"{:.40}\", which is no id", text);
  }
  return id;
}

}  // namespace

std::string with_real_spaces(std::string_view text) {
  std::string spaced;
  for (size_t mark = text.find(kSpaceMark); mark != std::string_view::npos; mark = text.find(kSpaceMark)) {
    spaced.append(text.substr(0, mark)).push_back(' ');
    text.remove_prefix(mark + kSpaceMark.size());
  }
  return spaced.append(text);
}

void add_pieces(const Json& ids_by_text, const TokenizerFiles& files, Vocabulary& vocabulary) {
  if (ids_by_text) {
    ids_by_text.for_each_member([&](const std::string& text, const Json& number) {
      // This file has no flags, so a piece that it only repeats keeps its type.
      const int64_t id = number.integer(0, INT32_MAX);
      if (vocabulary.has_room_for(id) && vocabulary.entry(id).text != text) add_piece(id, text, false, vocabulary);
    });
  }
  const auto add = [&](int64_t id, const Json& token) {
    add_piece(id, token["content"].string(), token["special"].flag_or(false), vocabulary);
  };
  const Json listed = files.tokenizer["added_tokens"];
  for (size_t i = 0; i < listed.size(); ++i) add(listed.at(i)["id"].integer(0, INT32_MAX), listed.at(i));
  if (const Json by_id = files.settings["added_tokens_decoder"]) {
    by_id.for_each_member([&](const std::string& id, const Json& token) { add(parse_id(id), token); });
  }
}

}  // namespace hunch::hub
