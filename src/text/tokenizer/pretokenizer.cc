#include "text/tokenizer/pretokenizer.h"

#include <algorithm>

#include "base/error.h"

namespace hunch::text {
namespace {

using Pass = Pretokenizer::Pass;

bool is_letter(Char c) { return c.kind == CharClass::letter; }
bool is_digit(Char c) { return c.kind == CharClass::digit; }
bool is_whitespace(Char c) { return c.kind == CharClass::whitespace; }
bool is_other(Char c) { return !is_letter(c) && !is_digit(c) && !is_whitespace(c); }
bool is_space(Char c) { return c.code_point == ' '; }
bool is_line_break(Char c) { return c.code_point == '\r' || c.code_point == '\n'; }
bool may_lead_word(Char c) { return !is_letter(c) && !is_digit(c) && !is_line_break(c); }

// The rules. Each gives the length of its match at the start of `rest`, or 0.

template <bool (*belongs)(Char)>
size_t run(Chars rest) {
  size_t length = 0;
  while (length < rest.size() && belongs(rest[length])) ++length;
  return length;
}

// A run with one optional character in front.
template <bool (*leads)(Char), bool (*belongs)(Char)>
size_t led_run(Chars rest) {
  const size_t lead = leads(rest[0]) ? 1 : 0;
  const size_t length = run<belongs>(rest.subspan(lead));
  return length > 0 ? lead + length : 0;
}

template <size_t kMost>
size_t digits(Chars rest) {
  return run<is_digit>(rest.first(std::min(kMost, rest.size())));
}

enum class Case { lower, any };

template <Case kCase>
size_t contraction(Chars rest) {
  if (rest[0].code_point != '\'') return 0;
  const auto same = [](char32_t lower, Char c) {
    return c.code_point == lower || (kCase == Case::any && c.code_point == lower - 'a' + 'A');
  };
  for (const std::string_view ending : {"s", "t", "re", "ve", "m", "ll", "d"}) {
    if (ending.size() < rest.size() && std::equal(ending.begin(), ending.end(), rest.begin() + 1, same)) {
      return 1 + ending.size();
    }
  }
  return 0;
}

size_t others_then_line_breaks(Chars rest) {
  const size_t length = led_run<is_space, is_other>(rest);
  return length > 0 ? length + run<is_line_break>(rest.subspan(length)) : 0;
}

size_t whitespace_to_last_line_break(Chars rest) {
  size_t length = run<is_whitespace>(rest);
  while (length > 0 && !is_line_break(rest[length - 1])) --length;
  return length;
}

// Leaves the last of several characters to lead the next word.
size_t whitespace(Chars rest) {
  const size_t length = run<is_whitespace>(rest);
  return length > 1 && length < rest.size() ? length - 1 : length;
}

template <Pass... kRules>
size_t first_of(Chars rest) {
  size_t length = 0;
  static_cast<void>((((length = kRules(rest)) > 0) || ...));
  return length;
}

constexpr Pass kGpt2Shape = first_of<contraction<Case::lower>, led_run<is_space, is_letter>,
                                     led_run<is_space, is_digit>, led_run<is_space, is_other>, whitespace>;

template <size_t kDigits>
constexpr Pass kLlama3Shape = first_of<contraction<Case::any>, led_run<may_lead_word, is_letter>, digits<kDigits>,
                                       others_then_line_breaks, whitespace_to_last_line_break, whitespace>;

constexpr Pass kGpt2[] = {kGpt2Shape};
constexpr Pass kSmolLm[] = {digits<1>, kGpt2Shape};
constexpr Pass kLlama3[] = {kLlama3Shape<3>};
constexpr Pass kQwen2[] = {kLlama3Shape<1>};

struct Family {
  std::string_view names[6];
  Pretokenizer pretokenizer;
};

constexpr Family kFamilies[] = {
    {{"gpt-2"}, {kGpt2}},
    {{"smollm", "starcoder", "refact", "command-r"}, {kSmolLm}},
    {{"llama-bpe", "llama3", "llama-v3", "pixtral", "lfm2", "falcon3"},
     {.passes = kLlama3, .whole_word_first = true, .adds_bos = true}},
    {{"qwen2", "deepseek-r1-qwen"}, {kQwen2}},
};

// Recurses once for each pass.
void split_piece(Chars piece, std::span<const Pass> passes, const std::function<void(Chars)>& on_word) {
  if (piece.empty()) return;
  if (passes.empty()) return on_word(piece);
  size_t unmatched = 0;  // a stretch that no rule matches stays together
  while (unmatched < piece.size()) {
    const size_t length = passes[0](piece.subspan(unmatched));
    if (length == 0) {
      ++unmatched;
      continue;
    }
    split_piece(piece.first(unmatched), passes.subspan(1), on_word);
    split_piece(piece.subspan(unmatched, length), passes.subspan(1), on_word);
    piece = piece.subspan(unmatched + length);
    unmatched = 0;
  }
  split_piece(piece, passes.subspan(1), on_word);
}

}  // namespace

Pretokenizer Pretokenizer::named(std::string_view name) {
  for (const auto& [names, pretokenizer] : kFamilies) {
    if (!name.empty() && std::find(std::begin(names), std::end(names), name) != std::end(names)) return pretokenizer;
  }
  fail(ErrorKind::unsupported, "the pre-tokenizer '{}' is not supported", name);
}

void Pretokenizer::split(Chars text, const std::function<void(Chars)>& on_word) const {
  split_piece(text, passes, on_word);
}

}  // namespace hunch::text
