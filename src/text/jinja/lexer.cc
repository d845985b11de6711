#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/utf8.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace hunch::text::jinja {
namespace {

using LexemeKind = Lexeme::Kind;

bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
// Any character outside ASCII is taken for a letter.
bool is_name_start(char c) {
  return c == '_' || static_cast<uint8_t>(c) >= 0x80 || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Every line end becomes LF, and a final one is dropped.
std::string normalize_line_ends(std::string_view source) {
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") result += source[i] == '\r' ? '\n' : source[i];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> run() && {
    for (read_text(); !rest_.empty(); read_text()) {
      const char opener = take(2)[1];
      if (!skip("-")) skip("+");
      if (opener == '#') {
        skip_comment();
      } else if (const size_t length = opener == '%' ? match_tag_rest(0, "raw") : 0) {
        read_raw(length);
      } else {
        read_tag(opener == '%');
      }
    }
    add(LexemeKind::end, "");
    return std::move(lexemes_);
  }

 private:
  char peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    line_ += std::count(taken.begin(), taken.end(), '\n');
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    take(prefix.size());
    return true;
  }

  void skip_whitespace() { take(rest_.size() - strip(rest_, Side::left).size()); }

  void add(LexemeKind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  // Reads up to the next tag, whose opening decides what happens to the whitespace before it.
  void read_text() {
    size_t length = rest_.find('{');
    while (length != kNotFound && std::string_view("{%#").find(peek(length + 1)) == kNotFound) {
      length = rest_.find('{', length + 1);
    }
    add_text(length);
  }

  void add_text(size_t length) {
    const bool starts_line = at_line_start_;
    std::string_view text = take(length);
    if (peek(2) == '-') {
      text = strip(text, Side::right);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && strip(text.substr(last_line), Side::left).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(LexemeKind::text, text);
  }

  // `sign` is the character before a tag's closing pair.
  void trim_after_tag(char sign, bool is_block) {
    if (sign == '-') {
      skip_whitespace();
    } else if (is_block && sign != '+') {
      skip("\n");
    }
  }

  // Where a statement tag ends, if it holds nothing but `word` from `start` on. Otherwise 0.
  size_t match_tag_rest(size_t start, std::string_view word) const {
    std::string_view tail = strip(rest_.substr(start), Side::left);
    if (!tail.starts_with(word)) return 0;
    tail = strip(tail.substr(word.size()), Side::left);
    if (tail.starts_with('-') || tail.starts_with('+')) tail.remove_prefix(1);
    return tail.starts_with("%}") ? rest_.size() - tail.size() + 2 : 0;
  }

  void read_raw(size_t opening_length) {
    trim_after_tag(take(opening_length)[opening_length - 3], false);
    for (size_t at = rest_.find("{%"); at != kNotFound; at = rest_.find("{%", at + 2)) {
      const size_t end = match_tag_rest(at + (peek(at + 2) == '-' || peek(at + 2) == '+' ? 3 : 2), "endraw");
      if (end == 0) continue;
      add_text(at);
      return trim_after_tag(take(end - at)[end - at - 3], true);
    }
    fail_at(line_, "a raw block is not closed");
  }

  void skip_comment() {
    const size_t length = rest_.find("#}");
    if (length == kNotFound) fail_at(line_, "a comment is not closed");
    const char sign = length > 0 ? rest_[length - 1] : '\0';
    take(length + 2);
    trim_after_tag(sign, true);
  }

  void read_tag(bool is_statement) {
    const int first_line = line_;
    const std::string_view closer = is_statement ? "%}" : "}}";
    add(is_statement ? LexemeKind::statement_begin : LexemeKind::output_begin, "");
    open_braces_ = 0;
    for (skip_whitespace(); !rest_.empty(); skip_whitespace()) {
      const size_t sign_length = peek() == '-' || (is_statement && peek() == '+') ? 1 : 0;
      if (open_braces_ <= 0 && rest_.substr(sign_length).starts_with(closer)) {
        add(LexemeKind::tag_end, closer);
        return trim_after_tag(take(sign_length + closer.size())[0], is_statement);
      }
      read_lexeme();
    }
    fail_at(first_line, "a tag is not closed");
  }

  void read_lexeme() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_ascii_digit(peek())) return read_number();
    if (is_name_start(peek())) {
      size_t length = 1;
      while ((is_name_start(peek(length)) || is_ascii_digit(peek(length))) &&
             !is_whitespace(utf8::decode(rest_.substr(length)).code_point))
        ++length;
      return add(LexemeKind::name, take(length));
    }
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (skip(symbol)) return add(LexemeKind::symbol, symbol);
    }
    if (std::string_view("+-*/%~<>=.,:|()[]{}").find(peek()) == kNotFound) {
      fail_at(line_, fmt::format("unexpected character '{}'", rest_.substr(0, utf8::decode(rest_).length)));
    }
    open_braces_ += (peek() == '{') - (peek() == '}');
    add(LexemeKind::symbol, take(1));
  }

  void read_number() {
    if (peek() == '0' && std::string_view("xXoObB").find(peek(1)) != kNotFound) {
      const size_t length = rest_.find_first_not_of("0123456789abcdefABCDEF_", 2);
      if (length > 2) return add_number(LexemeKind::integer, length);
    }
    const auto end_of_digits = [&](size_t at) {
      while (is_ascii_digit(peek(at)) || (peek(at) == '_' && is_ascii_digit(peek(at + 1)))) ++at;
      return at;
    };
    const size_t integer_length = end_of_digits(0);
    size_t length = integer_length;
    const bool is_index = lexemes_.back().kind == LexemeKind::symbol && lexemes_.back().text == ".";  // as in rows.0.1
    if (!is_index && peek(length) == '.' && is_ascii_digit(peek(length + 1))) length = end_of_digits(length + 1);
    if (!is_index && (peek(length) == 'e' || peek(length) == 'E')) {
      const size_t exponent = length + (peek(length + 1) == '+' || peek(length + 1) == '-' ? 2 : 1);
      if (is_ascii_digit(peek(exponent))) length = end_of_digits(exponent);
    }
    add_number(length == integer_length ? LexemeKind::integer : LexemeKind::real, length);
  }

  void add_number(LexemeKind kind, size_t length) {
    add(kind, take(length));
    std::erase(lexemes_.back().text, '_');
  }

  void read_string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!skip(quote)) {
      if (rest_.empty()) fail_at(first_line, "a string is not closed");
      if (skip("\\")) {
        read_escape(text);
      } else {
        text += take(1);
      }
    }
    add(LexemeKind::string, text);
  }

  // Python's escapes. An unknown one keeps its backslash.
  void read_escape(std::string& text) {
    if (skip("\n")) return;
    if (const size_t simple = std::string_view("\\'\"abfnrtv").find(peek()); simple != kNotFound) {
      text += "\\'\"\a\b\f\n\r\t\v"[simple];
      take(1);
    } else if (peek() >= '0' && peek() <= '7') {
      utf8::append(text, read_code_point(8, 1, 3));
    } else if (const size_t width = std::string_view("xuU").find(peek()); width != kNotFound) {
      take(1);
      utf8::append(text, read_code_point(16, 2 << width, 2 << width));
    } else if (skip("N{")) {
      fail_at(line_, "escapes by a character's name are not supported", ErrorKind::unsupported);
    } else {
      text += '\\';
    }
  }

  char32_t read_code_point(int base, size_t fewest_digits, size_t most_digits) {
    const std::string_view digits = rest_.substr(0, most_digits);
    uint32_t value = 0;
    const size_t length =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base).ptr - digits.data();
    if (length < fewest_digits || value > 0x10ffff) fail_at(line_, "a string has a broken escape");
    take(length);
    return value;
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  int open_braces_ = 0;  // within a tag, where "}}" may close two dicts
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    fail(ErrorKind::bad_file, "the chat template is longer than {} MiB", kMaxSourceBytes >> 20);
  }
  const std::string normalized = normalize_line_ends(source);
  return Lexer(normalized).run();
}

void fail_at(int line, std::string_view cause, ErrorKind kind) {
  fail(kind, "chat template, line {}: {}", line, cause);
}

}  // namespace hunch::text::jinja
