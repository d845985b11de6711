#pragma once

#include <optional>
#include <string_view>

#include "grammar/count.h"

namespace hunch::grammar {

// A place in the source of a grammar or a pattern, with the pieces of syntax that the two share.
class Cursor {
 public:
  // Errors begin with `subject`.
  Cursor(std::string_view subject, std::string_view text) : subject_(subject), text_(text), rest_(text) {}

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  bool at(std::string_view text) const { return rest_.starts_with(text); }
  bool at_any(std::string_view bytes) const { return !done() && bytes.find(rest_[0]) != std::string_view::npos; }

  bool eat(std::string_view text);
  void expect(std::string_view text);
  std::string_view take_any(std::string_view bytes);  // the longest run of them
  void skip_line();
  char32_t character();
  char32_t hex(size_t digits);
  std::optional<uint32_t> number();
  // `*`, `+`, `?`, or bounds in braces.
  std::optional<Count> quantifier();

  void check_nesting(int depth) const;
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  std::string_view subject_;
  std::string_view text_;
  std::string_view rest_;
};

bool is_punctuation(char32_t character);

}  // namespace hunch::grammar
