#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"

namespace hunch::text::jinja {

// The parsers' place among the lexemes, which it owns. A `word` is a name or a symbol.
class Cursor {
 public:
  // Counts one level of the parsers' recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(Cursor& cursor);
    ~Nesting() { --cursor_.depth_; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;

   private:
    Cursor& cursor_;
  };

  explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  // Both stop at the `end` lexeme.
  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& take();
  int line() const { return peek().line; }

  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, size_t ahead = 0) const;
  bool skip(std::string_view word);

  void expect(std::string_view word);
  const std::string& expect_name();
  void expect_tag_end();
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace hunch::text::jinja
