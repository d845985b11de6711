#pragma once

#include <memory>
#include <optional>
#include <string>

namespace hunch::os {

// Reads lines from the terminal, with editing and history, and draws on standard error. Only the program has this, as
// the target hunch_line_reader, so that the library needs no libedit.
class LineReader {
 public:
  LineReader();
  ~LineReader();

  // Without its line end. Pasted text counts as one line. Nothing after Ctrl-D, or after Ctrl-C in an InterruptScope.
  std::optional<std::string> read(const std::string& prompt);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hunch::os
