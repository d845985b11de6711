#include "text/jinja/cursor.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/limits.h"

namespace hunch::text::jinja {

using LexemeKind = Lexeme::Kind;

Cursor::Nesting::Nesting(Cursor& cursor) : cursor_(cursor) {
  if (++cursor.depth_ > kMaxNesting) fail_at(cursor.line(), fmt::format("it nests more than {} deep", kMaxNesting));
}

const Lexeme& Cursor::peek(size_t ahead) const { return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)]; }

const Lexeme& Cursor::take() {
  const Lexeme& lexeme = peek();
  ++position_;
  return lexeme;
}

bool Cursor::at(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == LexemeKind::name || lexeme.kind == LexemeKind::symbol) && lexeme.text == word;
}

bool Cursor::skip(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void Cursor::expect(std::string_view word) {
  if (!skip(word)) fail_expecting(fmt::format("'{}'", word));
}

const std::string& Cursor::expect_name() {
  if (!at(LexemeKind::name)) fail_expecting("a name");
  return take().text;
}

void Cursor::expect_tag_end() {
  if (!at(LexemeKind::tag_end)) fail_expecting("the end of the tag");
  take();
}

void Cursor::fail_expecting(std::string_view expected) const {
  const std::string found = at(LexemeKind::end)      ? "the end"
                            : at(LexemeKind::string) ? "a string"
                                                     : fmt::format("'{}'", peek().text);
  fail_at(line(), fmt::format("expected {}, not {}", expected, found));
}

}  // namespace hunch::text::jinja
