#include "hub/convert/added_tokens.h"

#include <charconv>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/tokenizer_json.h"

namespace hunch::hub {
namespace {

using namespace gguf::tokenizer_keys;

constexpr float kAddedScore = -1000;  // as llama.cpp writes it
constexpr int kNormalizedToken = kFoundAfterNormalizing | kSpellingIsNormalized;

bool is_unflagged_gemma_control(std::string_view text) {
  return text == "<pad>" || text == "<mask>" || text == "<2mass>" || text == "[@BOS@]" ||
         (text.starts_with("<unused") && text.ends_with('>'));
}

int64_t parse_id(const std::string& text) {
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), id);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorKind::bad_file, "the tokenizer's added_tokens_decoder has the key \"{:.40}\", which is no id", text);
  }
  return id;
}

class AddedTokenReader {
 public:
  AddedTokenReader(const TokenizerFiles& files, Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        is_byte_level_(is_byte_level(files.tokenizer)),
        has_json_(has_vocab(files.tokenizer)) {}

  // added_tokens.json has no flags, so a token that it only repeats stays as it is.
  void add_unflagged(int64_t id, const std::string& text) {
    if (text.empty() || !vocabulary_.has_room_for(id)) return;
    if (const Vocabulary::Entry& earlier = vocabulary_.entry(id); !earlier.added_flags && earlier.text != text)
      add(id, text, false, 0);
  }

  // Of two files that list a token, either may ask for stripping or for a single word.
  void add_flagged(int64_t id, const Json& token) {
    const std::string& text = token["content"].string();
    if (text.empty() || !vocabulary_.has_room_for(id)) return;
    const bool is_special = token["special"].flag_or(false);
    const Vocabulary::Entry& earlier = vocabulary_.entry(id);
    // SentencePiece's own tokenizers in transformers find every added token in the raw text.
    int flags = has_json_ && token["normalized"].flag_or(!is_special) ? kNormalizedToken : 0;
    if (earlier.text == text && earlier.added_flags && (has_json_ || text.find(kSpaceMark) != std::string::npos))
      flags = *earlier.added_flags;
    if (token["lstrip"].flag_or(false)) flags |= kStripsLeft;
    if (token["rstrip"].flag_or(false)) flags |= kStripsRight;
    if (token["single_word"].flag_or(false)) flags |= kSingleWord;
    add(id, text, is_special, flags);
  }

  // transformers makes a special token of each that a setting names.
  void add_named(const Json& token) {
    const std::optional<Token> id = vocabulary_.find(token);
    if (!id) return;
    Vocabulary::Entry& entry = vocabulary_.entry(*id);
    if (entry.type == TokenType::unused || entry.added_flags) return;
    entry.added_flags = 0;
    if (entry.type != TokenType::unknown) entry.type = TokenType::control;
  }

 private:
  void add(int64_t id, const std::string& text, bool is_special, int flags) {
    const bool is_control =
        is_special || looks_like_marker(text) || (!is_byte_level_ && is_unflagged_gemma_control(text));
    vocabulary_.entry(id) = {text, is_control ? TokenType::control : TokenType::user_defined, kAddedScore, flags};
  }

  Vocabulary& vocabulary_;
  bool is_byte_level_;
  bool has_json_;
};

}  // namespace

void add_listed_tokens(const Json& ids_by_text, const TokenizerFiles& files, Vocabulary& vocabulary) {
  if (files.settings["split_special_tokens"].flag_or(false))
    fail(ErrorKind::unsupported, "the tokenizer's split_special_tokens is not supported");
  AddedTokenReader reader(files, vocabulary);
  const Json listed = files.tokenizer["added_tokens"];
  for (size_t i = 0; i < listed.size(); ++i) reader.add_flagged(listed.at(i)["id"].integer(0, INT32_MAX), listed.at(i));
  if (const Json by_id = files.settings["added_tokens_decoder"])
    by_id.for_each_member([&](const std::string& id, const Json& token) { reader.add_flagged(parse_id(id), token); });
  if (ids_by_text) {
    ids_by_text.for_each_member(
        [&](const std::string& text, const Json& id) { reader.add_unflagged(id.integer(0, INT32_MAX), text); });
  }
  for (const char* role : {"bos_token", "eos_token", "unk_token", "pad_token"}) reader.add_named(files.settings[role]);
}

}  // namespace hunch::hub
