#include "text/tokenizer/special_tokens.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "text/tokenizer/library_orders.h"

namespace hunch::text {
namespace {

// Cutting may try each of them at each byte. Gemma's runs of whitespace nest about 30 deep.
constexpr int kMaxNesting = 256;

size_t opening(char first, char second) { return static_cast<uint8_t>(first) << 8 | static_cast<uint8_t>(second); }

bool is_ascii_whitespace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

bool mentions(const gguf::Metadata& metadata, std::string_view key, std::initializer_list<std::string_view> parts) {
  std::string value(metadata.string(key).value_or(""));
  for (char& c : value) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return std::ranges::any_of(parts, [&](std::string_view part) { return value.find(part) != value.npos; });
}

// The parts of a text that special tokens have taken so far, with the whitespace that they strip.
class Cuts {
 public:
  explicit Cuts(std::string_view text) : text_(text), is_taken_(text.size()) {}

  bool is_free(size_t offset, size_t length) const {
    return std::none_of(&is_taken_[offset], &is_taken_[offset] + length, [](char is_taken) { return is_taken; });
  }

  void take(Token token, size_t offset, size_t length, bool strips_left, bool strips_right) {
    Cut cut{offset, offset + length, {text_.substr(offset, length), token}};
    const auto is_strippable = [&](size_t at) { return is_ascii_whitespace(text_[at]) && is_free(at, 1); };
    while (strips_left && cut.begin > 0 && is_strippable(cut.begin - 1)) --cut.begin;
    while (strips_right && cut.end < text_.size() && is_strippable(cut.end)) ++cut.end;
    std::fill_n(&is_taken_[cut.begin], cut.end - cut.begin, 1);
    cuts_.push_back(cut);
  }

  std::vector<Fragment> fragments() {
    std::ranges::sort(cuts_, {}, &Cut::begin);
    std::vector<Fragment> all;
    size_t done = 0;
    for (const Cut& cut : cuts_) {
      if (cut.begin > done) all.push_back({text_.substr(done, cut.begin - done)});
      all.push_back(cut.special);
      done = cut.end;
    }
    if (done < text_.size()) all.push_back({text_.substr(done)});
    return all;
  }

 private:
  struct Cut {
    size_t begin;
    size_t end;
    Fragment special;
  };

  std::string_view text_;
  std::vector<char> is_taken_;
  std::vector<Cut> cuts_;
};

}  // namespace

SpecialTokens::SpecialTokens(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  std::vector<Token> tokens;
  std::vector<size_t> lengths;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const TokenType type = vocabulary.type(token);
    if (type != TokenType::control && type != TokenType::unknown && type != TokenType::user_defined) continue;
    tokens.push_back(token);
    lengths.push_back(vocabulary.text(token).size());
  }
  for (const int index : sorted_longest_first(lengths)) {
    const Token token = tokens[index];
    specials_.push_back({std::string(vocabulary.text(token)), token, vocabulary.type(token) == TokenType::user_defined,
                         static_cast<int>(specials_.size())});
  }
  std::ranges::sort(specials_, {}, &Special::text);
  std::vector<int> depths(specials_.size());
  for (int index = 0; index < specials_.size(); ++index) {
    const std::string& text = specials_[index].text;
    const int prefix = specials_[index].prefix = longest_prefix(text, index - 1);
    depths[index] = prefix == kNone ? 0 : depths[prefix] + 1;
    if (depths[index] > kMaxNesting)
      fail(ErrorKind::bad_file, "token {} starts with more than {} special tokens", specials_[index].token,
           kMaxNesting);
    if (text.size() > 1) openings_.set(opening(text[0], text[1]));
    for (int next = 0; text.size() == 1 && next < 256; ++next) openings_.set(opening(text[0], static_cast<char>(next)));
  }
  set_strip_flags(metadata);
}

// GGUF does not store these flags, so llama.cpp goes by the model's names.
void SpecialTokens::set_strip_flags(const gguf::Metadata& metadata) {
  if (mentions(metadata, "tokenizer.ggml.pre", {"jina-v2-de", "jina-v2-es", "jina-v2-code"}) ||
      mentions(metadata, "general.architecture", {"nomic-bert-moe", "jina-bert-v3"})) {
    for (Special& special : specials_) special.strips_left = special.text == "<mask>";
  } else if (mentions(metadata, "general.name", {"phi-3", "phi3"})) {
    for (Special& special : specials_)
      special.strips_right = special.text != "<unk>" && special.text != "<s>" && special.text != "<|endoftext|>";
  } else if (mentions(metadata, "general.name", {"modern-bert"})) {
    for (Special& special : specials_) special.strips_left = special.text == "[MASK]";
  }
}

int SpecialTokens::longest_prefix(std::string_view text, int candidate) const {
  while (candidate != kNone && !text.starts_with(specials_[candidate].text)) candidate = specials_[candidate].prefix;
  return candidate;
}

// Whatever `text` starts with is also a prefix of the last special that does not sort after `text`.
int SpecialTokens::longest_at_start(std::string_view text) const {
  const auto after = std::upper_bound(specials_.begin(), specials_.end(), text,
                                      [](std::string_view key, const Special& special) { return key < special.text; });
  return longest_prefix(text, static_cast<int>(after - specials_.begin()) - 1);
}

std::vector<Fragment> SpecialTokens::cut(std::string_view text, bool parse_control, const SpecialVeto& veto) const {
  // An offset waits for the turn of its longest special. If that one loses, the next longest gets its chance.
  std::map<std::pair<int, int>, std::vector<size_t>> waiting;  // offsets, by turn and index
  const auto wait = [&](size_t offset, int index) {
    while (index != kNone && !parse_control && !specials_[index].user_defined) index = specials_[index].prefix;
    if (index != kNone) waiting[{specials_[index].turn, index}].push_back(offset);
  };
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (offset + 1 == text.size() || openings_[opening(text[offset], text[offset + 1])])
      wait(offset, longest_at_start(text.substr(offset)));
  }

  Cuts cuts(text);
  while (!waiting.empty()) {
    auto next = waiting.extract(waiting.begin());
    const Special& special = specials_[next.key().second];
    std::ranges::sort(next.mapped());
    for (const size_t offset : next.mapped()) {
      if (cuts.is_free(offset, special.text.size()) && !(veto && veto(special.token, offset))) {
        cuts.take(special.token, offset, special.text.size(), special.strips_left, special.strips_right);
      } else if (cuts.is_free(offset, 1)) {
        wait(offset, special.prefix);
      }
    }
  }
  return cuts.fragments();
}

}  // namespace hunch::text
