#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/word_splitter.h"

namespace hunch::text {
namespace {

namespace own_keys = gguf::tokenizer_keys;

bool touches_a_word(std::string_view before, std::string_view after) {
  const auto is_word = [](utf8::Decoded c) { return traits_in_tokenizers(c.code_point).is_word; };
  return (!before.empty() && is_word(decode_last(before))) || (!after.empty() && is_word(utf8::decode(after)));
}

}  // namespace

AddedTokens::AddedTokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
    : needs_start_(WordSplitter(metadata).marks_only_the_start()) {
  if (const auto* fields = metadata.strings(own_keys::kNormalizer))
    normalizer_ = Normalizer(*fields, CharacterMap::read(metadata));
  const std::vector<Token> ids = read_token_ids(metadata, own_keys::kAddedIds, vocabulary.size());
  const auto* flags = metadata.integers(own_keys::kAddedFlags);
  if ((flags != nullptr ? flags->size() : 0) != ids.size())
    fail(ErrorKind::bad_file, "{} and {} differ in length", own_keys::kAddedIds, own_keys::kAddedFlags);

  const bool is_word_piece = metadata.string(own_keys::kMergeOrder) == "wordpiece";
  std::vector<std::string> raw, normalized;
  for (size_t i = 0; i < ids.size(); ++i) {
    std::string_view text = vocabulary.text(ids[i]);
    // WordPiece's tokens are stored with a mark for the start of a word.
    if (is_word_piece && !is_control(vocabulary.type(ids[i])) && text.starts_with(own_keys::kSpaceMark))
      text.remove_prefix(own_keys::kSpaceMark.size());
    const Added added{ids[i], vocabulary.type(ids[i]), text.size(), (*flags)[i]};
    std::string spelling(text);
    if ((added.flags & own_keys::kSpellingIsNormalized) != 0) spelling = normalizer_.apply(text);
    if (spelling.empty()) continue;
    const bool is_late = (added.flags & own_keys::kFoundAfterNormalizing) != 0;
    (is_late ? normalized_ : raw_).tokens.push_back(added);
    (is_late ? normalized : raw).push_back(std::move(spelling));
  }
  raw_.spellings = PrefixTable(std::move(raw));
  normalized_.spellings = PrefixTable(std::move(normalized));
}

void AddedTokens::Finder::cut(std::string_view text, bool parse_control, const Veto& veto,
                              const FragmentSink& sink) const {
  size_t done = 0;
  size_t whitespace_end = 0;  // of the run last stripped, which tokens of whitespace would each scan again
  for (size_t at = 0; !spellings.empty() && at < text.size();) {
    int index = spellings.longest_at_start(text.substr(at));
    while (index != PrefixTable::kNone && veto(tokens[index], at + spellings.length(index)))
      index = spellings.next_shorter(index);
    if (index == PrefixTable::kNone) {
      ++at;
      continue;
    }
    const Added& added = tokens[index];
    size_t begin = at;
    at += spellings.length(index);  // also past a match that is turned down below, as in tokenizers
    if (is_control(added.type) && !parse_control) continue;
    if ((added.flags & own_keys::kSingleWord) != 0 && touches_a_word(text.substr(0, begin), text.substr(at))) continue;
    if ((added.flags & own_keys::kStripsLeft) != 0 && begin > done)
      begin -= trailing_whitespace_bytes(text.substr(done, begin - done));
    if (begin > done) sink({text.substr(done, begin - done), std::nullopt, done == 0});
    sink({{}, added.token});
    done = at;
    if ((added.flags & own_keys::kStripsRight) != 0) {
      if (at > whitespace_end) whitespace_end = at + leading_whitespace_bytes(text.substr(at));
      done = whitespace_end;
    }
  }
  if (done < text.size()) sink({text.substr(done), std::nullopt, done == 0});
}

void AddedTokens::cut(std::string_view text, bool parse_control, const SpecialVeto& veto,
                      const FragmentSink& sink) const {
  // A normal token here is a piece of a SentencePiece model, which is no marker.
  const auto is_vetoed = [&](const Added& added, size_t end) {
    return veto && added.type != TokenType::normal && veto(added.token, end - std::min(end, added.raw_length));
  };
  raw_.cut(text, parse_control, is_vetoed, [&](const Fragment& stretch) {
    if (stretch.special) return sink(stretch);
    Alignment alignment;
    const bool aligns = (veto && !normalized_.tokens.empty()) || (needs_start_ && stretch.starts_text);
    const std::string changed =
        normalizer_.empty() ? "" : normalizer_.apply(stretch.text, aligns ? &alignment : nullptr);
    const auto offset = static_cast<size_t>(stretch.text.data() - text.data());
    // By its last byte, since a normalizer may put a space mark in front of a spelling.
    const auto is_vetoed_at_source = [&](const Added& added, size_t end) {
      return is_vetoed(added, offset + alignment.original(end - 1) + 1);
    };
    normalized_.cut(normalizer_.empty() ? stretch.text : changed, parse_control, is_vetoed_at_source,
                    [&](Fragment fragment) {
                      fragment.starts_text = fragment.starts_text && offset + alignment.original(0) == 0;
                      sink(fragment);
                    });
  });
}

}  // namespace hunch::text
