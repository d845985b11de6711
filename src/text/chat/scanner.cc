#include "text/chat/scanner.h"

#include <utility>

namespace hunch::text {
namespace {

Match match(std::string_view text, std::string_view literal) {
  if (text.size() < literal.size()) return literal.starts_with(text) ? Match::maybe : Match::no;
  return text.starts_with(literal) ? Match::yes : Match::no;
}

}  // namespace

std::string_view Scanner::take(size_t length) {
  const std::string_view taken = rest().substr(0, length);
  position_ += taken.size();
  return taken;
}

std::string_view Scanner::take_space() { return take(rest().find_first_not_of(kSpace)); }

bool Scanner::skip_space() {
  take_space();
  return !rest().empty();
}

bool Scanner::is_at_line_start() const {
  const size_t last = since(0).find_last_not_of(" \t");
  return last == std::string_view::npos || text_[last] == '\n';
}

Match Scanner::peek(std::string_view literal) const { return match(rest(), literal); }

Match Scanner::accept(std::string_view literal) {
  const Match result = peek(literal);
  if (result == Match::yes) take(literal.size());
  return result;
}

Scanner::Stretch Scanner::take_until(std::span<const std::string_view> markers) {
  const std::string_view text = rest();
  for (size_t at = 0; at < text.size(); ++at) {
    for (const std::string_view marker : markers) {
      if (!marker.starts_with(text[at])) continue;
      const Match result = match(text.substr(at), marker);
      if (result != Match::no) return {take(at), result == Match::yes ? marker : std::string_view()};
    }
  }
  return {take(text.size()), {}};
}

std::optional<std::string_view> Scanner::peek_word(std::string_view stops) const {
  const std::string_view window = rest().substr(0, kMaxWordBytes);
  const size_t length = window.find_first_of(stops);
  if (length != window.npos) return window.substr(0, length);
  if (window.size() == kMaxWordBytes) return std::string_view();
  return std::nullopt;
}

std::string_view Scanner::take_marked() {
  const size_t start = std::exchange(mark_, position_);
  return std::string_view(text_).substr(start, position_ - start);
}

}  // namespace hunch::text
