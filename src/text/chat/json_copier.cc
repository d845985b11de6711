#include "text/chat/json_copier.h"

#include <algorithm>
#include <utility>

#include "text/jinja/limits.h"

namespace hunch::text {
namespace {

using enum Progress;

constexpr std::string_view kHex = "0123456789abcdefABCDEF";
constexpr size_t kEscapeLength = 6;  // of \uXXXX

// Whether `text` starts with a \u escape whose first two digits are among these.
Match match_escape(std::string_view text, std::string_view first, std::string_view second) {
  const std::string_view choices[kEscapeLength] = {"\\", "u", first, second, kHex, kHex};
  for (size_t i = 0; i < kEscapeLength; ++i) {
    if (i == text.size()) return Match::maybe;
    if (choices[i].find(text[i]) == text.npos) return Match::no;
  }
  return Match::yes;
}

// `in` is at a backslash. Returns false if the escape is unfinished.
bool copy_escape(Scanner& in, std::string& out) {
  const std::string_view text = in.rest();
  const Match unicode = match_escape(text, kHex, kHex);
  if (unicode == Match::maybe) return false;
  if (unicode == Match::no) {
    if (text[1] == '\'') {
      out += in.take(2).back();
    } else if (std::string_view("\"\\/bfnrt").find(text[1]) != text.npos) {
      out += in.take(2);
    } else {
      out += json_escaped(in.take(1));
    }
    return true;
  }
  if (match_escape(text, "dD", "89abcdefABCDEF") == Match::no) {
    out += in.take(kEscapeLength);
    return true;
  }
  // Many parsers refuse half of a surrogate pair.
  const bool is_high = match_escape(text, "dD", "89abAB") == Match::yes;
  const Match low = is_high ? match_escape(text.substr(kEscapeLength), "dD", "cdefCDEF") : Match::no;
  if (low == Match::maybe) return false;
  const std::string_view taken = in.take(low == Match::yes ? 2 * kEscapeLength : kEscapeLength);
  out += low == Match::yes ? taken : "\\ufffd";
  return true;
}

// The same for Python's \xHH, and nothing for any other escape.
std::optional<bool> copy_byte_escape(Scanner& in, std::string& out) {
  const std::string_view text = in.rest().substr(0, 4);
  if (!text.starts_with("\\x") || text.find_first_not_of(kHex, 2) != text.npos) return std::nullopt;
  if (text.size() == 4) out.append("\\u00").append(in.take(4).substr(2));
  return text.size() == 4;
}

bool is_number(std::string_view word) {
  const auto skip = [&](std::string_view characters, size_t most) {
    const size_t count = std::min({word.find_first_not_of(characters), word.size(), most});
    word.remove_prefix(count);
    return count > 0;
  };
  const auto skip_digits = [&] { return skip("0123456789", word.size()); };
  skip("-", 1);
  if (!skip("0", 1) && !skip_digits()) return false;
  if (skip(".", 1) && !skip_digits()) return false;
  if (skip("eE", 1)) {
    skip("+-", 1);
    if (!skip_digits()) return false;
  }
  return word.empty();
}

std::string quoted_part(std::string_view text) {
  text.remove_prefix(text.find('"'));
  return std::string(text.substr(0, text.rfind('"')));
}

// Empty if the word is no value.
std::string_view scalar(std::string_view word) {
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  if (word == "null" || word == "None") return "null";
  return is_number(word) ? word : std::string_view();
}

}  // namespace

JsonCopier JsonCopier::for_python() {
  JsonCopier copier;
  copier.is_python_ = true;
  return copier;
}

void JsonCopier::reopen_string() {
  quote_ = last_quote_;
  next_ = Next::value;
}

Progress JsonCopier::copy(Scanner& in, std::string& out) {
  while (next_ != Next::comma || !closers_.empty()) {
    const Progress progress = step(in, out);
    if (progress != done) return progress;
  }
  return done;
}

Progress JsonCopier::step(Scanner& in, std::string& out) {
  if (!quote_.empty()) return copy_string(in, next_ == Next::key ? held_ : out);
  const std::string_view space = in.take_space();
  if (!closers_.empty()) held_ += space;
  if (in.rest().empty()) return waiting;

  if (may_close_ && closers_.ends_with(in.rest()[0])) {
    if (held_.find(',') != held_.npos) held_.clear();
    write(in.take(1), out);
    closers_.pop_back();
    keys_.pop_back();
    next_ = Next::comma;
    return done;
  }
  if (next_ == Next::value) return begin_value(in, out);
  if (next_ == Next::key) return begin_key(in);
  const bool is_comma = next_ == Next::comma;
  if (!in.rest().starts_with(is_comma ? ',' : ':')) return broken;
  // Clients would keep one of a repeated key's values, and not all the same one.
  if (!is_comma && !keys_.back().insert(quoted_part(held_)).second) return broken;
  held_ += in.take(1);
  next_ = is_comma && closers_.back() == '}' ? Next::key : Next::value;
  may_close_ = is_comma;
  return done;
}

Progress JsonCopier::begin_key(Scanner& in) {
  const Match quote = open_string(in);
  if (quote == Match::maybe) return waiting;
  if (quote == Match::yes) {
    held_ += '"';
  } else {
    const auto word = in.peek_word(":{}[],\"<\n");
    if (!word) return waiting;
    if (word->empty() || in.rest()[word->size()] != ':') return broken;
    held_ += '"' + json_escaped(in.take(word->find_last_not_of(kSpace) + 1)) + '"';
    next_ = Next::colon;
  }
  may_close_ = false;
  return done;
}

Progress JsonCopier::begin_value(Scanner& in, std::string& out) {
  const char first = in.rest()[0];
  if (first == '{' || first == '[') {
    // Deeper arguments could not be sent back in the next request.
    if (closers_.size() == jinja::kMaxNesting) return broken;
    held_ += in.take(1);
    if (!closers_.empty()) write("", out);
    closers_ += first == '{' ? '}' : ']';
    keys_.emplace_back();
    next_ = first == '{' ? Next::key : Next::value;
    may_close_ = true;
    return done;
  }
  const Match quote = open_string(in);
  if (quote == Match::maybe) return waiting;
  if (quote == Match::yes) {
    write("\"", out);
  } else {
    const auto word = in.peek_word(is_python_ ? ",}]< \t\r\n)" : ",}]< \t\r\n");
    if (!word) return waiting;
    if (scalar(*word).empty()) return broken;
    write(scalar(in.take(word->size())), out);
    next_ = Next::comma;
  }
  may_close_ = true;
  return done;
}

Match JsonCopier::open_string(Scanner& in) {
  const std::string_view quotes[] = {raw_quote_, is_python_ ? R"(""")" : "", is_python_ ? "'''" : "", "\"", "'"};
  for (const std::string_view quote : quotes) {
    const Match match = quote.empty() ? Match::no : in.accept(quote);
    if (match == Match::yes) quote_ = last_quote_ = quote;
    if (match != Match::no) return match;
  }
  return Match::no;
}

Progress JsonCopier::copy_string(Scanner& in, std::string& out) {
  const std::string_view stops[] = {quote_, quote_ == raw_quote_ ? "" : "\\"};
  const auto [text, stop] = in.take_until(stops);
  out += json_escaped(text);
  if (stop.empty()) return waiting;
  if (stop != quote_) {
    const std::optional<bool> has_byte = is_python_ ? copy_byte_escape(in, out) : std::nullopt;
    return (has_byte ? *has_byte : copy_escape(in, out)) ? done : waiting;
  }
  in.take(std::exchange(quote_, {}).size());
  out += '"';
  next_ = next_ == Next::key ? Next::colon : Next::comma;
  return done;
}

void JsonCopier::write(std::string_view text, std::string& out) {
  out.append(held_).append(text);
  held_.clear();
}

std::optional<std::string> mend_json(std::string_view text) {
  Scanner in;
  in.append(text);
  in.append(" ");  // ends a number
  std::string json;
  if (JsonCopier().copy(in, json) != done || in.skip_space()) return std::nullopt;
  return json;
}

JsonPlace::JsonPlace(std::string_view json) {
  for (size_t i = 0; i < json.size(); ++i) {
    const char byte = json[i];
    if (byte == '\\') ++i;
    if (byte == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (byte == '{' || byte == '[') brackets += byte;
    if (byte == '}' || byte == ']') brackets.pop_back();
    objects += byte == '{';
  }
}

std::string json_escaped(std::string_view text) {
  constexpr std::string_view kNamed = "\"\\\n\r\t";
  std::string escaped;
  for (const char byte : text) {
    if (const size_t index = kNamed.find(byte); index != kNamed.npos) {
      escaped += {'\\', "\"\\nrt"[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      escaped += {'\\', 'u', '0', '0', kHex[byte / 16], kHex[byte % 16]};
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

}  // namespace hunch::text
