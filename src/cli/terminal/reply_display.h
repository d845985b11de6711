#pragma once

#include <span>
#include <string_view>

#include "hunch/chat.h"

namespace hunch::cli {

// Writes a reply to standard output as it grows. Reasoning appears only on a terminal, dimmed.
class ReplyDisplay {
 public:
  void show(std::span<const ReplyDelta> deltas);
  // Ends the last line.
  void finish();

 private:
  void show_thought(std::string_view text);
  void end_thoughts();

  bool is_thinking_ = false;
  bool ends_line_ = false;
};

}  // namespace hunch::cli
