#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace hunch::text {

inline constexpr std::string_view kSpace = " \t\r\n";

// `maybe`: the text ends before that can be told.
enum class Match { no, maybe, yes };

// Reads a text that is still growing. No answer depends on how much of it has arrived, except for "not yet", so the
// readers built on this give the same result however the text is cut. Views last until the next `append`.
class Scanner {
 public:
  // Bounds what is read again while a word is unfinished, which keeps the time linear.
  static constexpr size_t kMaxWordBytes = 1024;

  void append(std::string_view text) { text_ += text; }
  // No more text will come.
  void end() { has_ended_ = true; }
  bool has_ended() const { return has_ended_; }

  std::string_view rest() const { return std::string_view(text_).substr(position_); }
  std::string_view take(size_t length);
  std::string_view take_space();
  // Returns whether something else follows.
  bool skip_space();

  // Whether only an indent comes before this place in its line.
  bool is_at_line_start() const;

  Match peek(std::string_view literal) const;
  // Moves past the literal if it is next.
  Match accept(std::string_view literal);

  struct Stretch {
    std::string_view text;
    std::string_view marker;  // that is next, or empty if the rest may yet become one
  };
  // Takes the text before the first of the markers. Empty markers are ignored.
  Stretch take_until(std::span<const std::string_view> markers);
  // The text before the first of the characters `stops`, once that has arrived. Empty if it is too long.
  std::optional<std::string_view> peek_word(std::string_view stops) const;

  // A mark keeps text that was read on a guess, for the case that the guess fails.
  void mark() { mark_ = position_; }
  // Returns what was read since the mark, and moves the mark here.
  std::string_view take_marked();
  void rewind_to_mark() { position_ = mark_; }

  // For looking ahead. The caller keeps the time linear.
  size_t position() const { return position_; }
  void rewind(size_t position) { position_ = position; }
  std::string_view since(size_t position) const {
    return std::string_view(text_).substr(position, position_ - position);
  }

 private:
  std::string text_;
  size_t position_ = 0;
  size_t mark_ = 0;
  bool has_ended_ = false;
};

}  // namespace hunch::text
