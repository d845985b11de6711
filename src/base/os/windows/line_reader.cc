// The console itself edits the line and keeps the history.

#include "base/os/line_reader.h"

#include <cerrno>

#include "base/os/files.h"
#include "base/os/signals.h"
#include "base/os/terminal.h"

namespace hunch::os {

struct LineReader::State {
  std::string buffer = std::string(96 << 10, '\0');
};

LineReader::LineReader() : state_(std::make_unique<State>()) {}

LineReader::~LineReader() = default;

std::optional<std::string> LineReader::read(const std::string& prompt) {
  // Keys that follow a line end at once were pasted, unless they were all typed before the prompt.
  const bool was_typed_ahead = has_input(kStandardInput, 0);
  write_error(prompt);
  std::string line;
  while (!line.ends_with('\n') || (!was_typed_ahead && has_input(kStandardInput, 10))) {
    const int64_t count = read_some(kStandardInput, std::as_writable_bytes(std::span(state_->buffer)));
    // Where Ctrl-C does not end the read, as under Wine, what is typed after it still counts.
    if (count == 0 || (count < 0 && (errno != EINTR || InterruptScope::is_pending()))) return std::nullopt;
    if (count > 0) line.append(state_->buffer, 0, count);
  }
  std::erase(line, '\r');
  line.pop_back();
  return line;
}

}  // namespace hunch::os
