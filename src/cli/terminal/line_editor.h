#pragma once

#include <histedit.h>

#include <optional>
#include <string>

namespace hunch::cli {

// Reads messages from the terminal, with editing and history. It draws on standard error, so that standard output holds
// only replies.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // A line that ends with a backslash goes on in the next, and so do the lines between two """. Ctrl-C gives an empty
  // message, and Ctrl-D nothing.
  std::optional<std::string> read();

 private:
  EditLine* editor_;
  History* history_;
  std::string prompt_;
};

}  // namespace hunch::cli
