#pragma once

#include <optional>
#include <string>

#include "base/os/line_reader.h"

namespace hunch::cli {

// Reads messages from the terminal, with editing and history. It draws on standard error, so that standard output holds
// only replies.
class LineEditor {
 public:
  // A line that ends with a backslash goes on in the next, and so do the lines between two """. Ctrl-C gives an empty
  // message, and Ctrl-D nothing.
  std::optional<std::string> read();

 private:
  os::LineReader reader_;
};

}  // namespace hunch::cli
