#include "text/tokenizer/special_tokens.h"

#include <algorithm>
#include <map>

#include "text/tokenizer/library_orders.h"

namespace hunch::text {
namespace {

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
    Cut cut{offset, offset + length, token};
    const auto is_strippable = [&](size_t at) { return is_ascii_whitespace(text_[at]) && is_free(at, 1); };
    while (strips_left && cut.begin > 0 && is_strippable(cut.begin - 1)) --cut.begin;
    while (strips_right && cut.end < text_.size() && is_strippable(cut.end)) ++cut.end;
    std::fill_n(&is_taken_[cut.begin], cut.end - cut.begin, 1);
    cuts_.push_back(cut);
  }

  void report(const FragmentSink& sink) {
    std::ranges::sort(cuts_, {}, &Cut::begin);
    size_t done = 0;
    for (const Cut& cut : cuts_) {
      if (cut.begin > done) sink({text_.substr(done, cut.begin - done), std::nullopt, done == 0});
      sink({{}, cut.token});
      done = cut.end;
    }
    if (done < text_.size()) sink({text_.substr(done), std::nullopt, done == 0});
  }

 private:
  struct Cut {
    size_t begin;
    size_t end;
    Token token;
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
  std::vector<std::string> spellings;
  for (const int index : sorted_longest_first(lengths)) {
    specials_.push_back({tokens[index], vocabulary.type(tokens[index]) == TokenType::user_defined});
    spellings.emplace_back(vocabulary.text(tokens[index]));
  }
  spellings_ = PrefixTable(std::move(spellings));
  set_strip_flags(metadata, vocabulary);
}

// GGUF does not store these flags, so llama.cpp goes by the model's names.
void SpecialTokens::set_strip_flags(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  const auto text = [&](const Special& special) { return vocabulary.text(special.token); };
  if (mentions(metadata, "tokenizer.ggml.pre", {"jina-v2-de", "jina-v2-es", "jina-v2-code"}) ||
      mentions(metadata, "general.architecture", {"nomic-bert-moe", "jina-bert-v3"})) {
    for (Special& special : specials_) special.strips_left = text(special) == "<mask>";
  } else if (mentions(metadata, "general.name", {"phi-3", "phi3"})) {
    for (Special& special : specials_)
      special.strips_right = text(special) != "<unk>" && text(special) != "<s>" && text(special) != "<|endoftext|>";
  } else if (mentions(metadata, "general.name", {"modern-bert"})) {
    for (Special& special : specials_) special.strips_left = text(special) == "[MASK]";
  }
}

void SpecialTokens::cut(std::string_view text, bool parse_control, const SpecialVeto& veto,
                        const FragmentSink& sink) const {
  // An offset waits for the turn of its longest special. If that one loses, the next longest gets its chance.
  std::map<int, std::vector<size_t>> waiting;  // offsets, by turn
  const auto wait = [&](size_t offset, int turn) {
    while (turn != PrefixTable::kNone && !parse_control && !specials_[turn].user_defined)
      turn = spellings_.next_shorter(turn);
    if (turn != PrefixTable::kNone) waiting[turn].push_back(offset);
  };
  for (size_t offset = 0; offset < text.size(); ++offset)
    wait(offset, spellings_.longest_at_start(text.substr(offset)));

  Cuts cuts(text);
  while (!waiting.empty()) {
    auto next = waiting.extract(waiting.begin());
    const Special& special = specials_[next.key()];
    const size_t length = spellings_.length(next.key());
    std::ranges::sort(next.mapped());
    for (const size_t offset : next.mapped()) {
      if (cuts.is_free(offset, length) && !(veto && veto(special.token, offset))) {
        cuts.take(special.token, offset, length, special.strips_left, special.strips_right);
      } else if (cuts.is_free(offset, 1)) {
        wait(offset, spellings_.next_shorter(next.key()));
      }
    }
  }
  cuts.report(sink);
}

}  // namespace hunch::text
