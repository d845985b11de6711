#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hunch/error.h"

namespace hunch::text::jinja {

struct Lexeme {
  enum class Kind { text, output_begin, statement_begin, tag_end, name, string, integer, real, symbol, end };

  Kind kind;
  std::string text;  // a string without its quotes and escapes; a number without underscores
  int line;
};

// Splits a template, drops comments and applies Hugging Face's whitespace rules (trim_blocks and lstrip_blocks). The
// last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_at(int line, std::string_view cause, ErrorKind kind = ErrorKind::bad_file);

}  // namespace hunch::text::jinja
