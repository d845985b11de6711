#include "cli/terminal/reply_display.h"

#include <utility>

#include "base/os/files.h"
#include "base/os/terminal.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {

void ReplyDisplay::show(std::span<const ReplyDelta> deltas) {
  for (const ReplyDelta& delta : deltas) {
    if (delta.kind == ReplyDelta::Kind::reasoning) {
      show_thought(delta.text);
    } else {
      end_thoughts();
      print_text(delta.text);
      ends_line_ = delta.text.ends_with('\n');
    }
  }
}

void ReplyDisplay::finish() {
  end_thoughts();
  if (!ends_line_) print_text("\n");
}

void ReplyDisplay::show_thought(std::string_view text) {
  constexpr int kDim = 2;
  if (!os::is_terminal(os::kStandardOutput)) return;
  const bool is_first = !std::exchange(is_thinking_, true);
  if (shows_colour()) return print_text_in_colour(text, kDim);
  if (is_first) print_text("[thinking]\n");
  print_text(text);
}

void ReplyDisplay::end_thoughts() {
  if (!std::exchange(is_thinking_, false)) return;
  print_text(shows_colour() ? "\n\n" : "\n[done thinking]\n\n");
  ends_line_ = true;
}

}  // namespace hunch::cli
