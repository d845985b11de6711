#include "cli/terminal/line_editor.h"

#include <string_view>
#include <utility>

#include "base/os/terminal.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {

std::optional<std::string> LineEditor::read() {
  constexpr std::string_view kFence = R"(""")";
  std::string message;
  bool is_fenced = false;
  for (const char* prompt = "> ";; prompt = ". ") {
    const InterruptScope interrupt;
    std::optional<std::string> typed = reader_.read(prompt);
    if (!typed) {
      os::write_error("\n");
      return interrupt.was_interrupted() ? std::optional<std::string>("") : std::nullopt;
    }
    std::string line = std::move(*typed);
    if (is_fenced) {
      if (!line.ends_with(kFence)) {
        message += line + '\n';
        continue;
      }
      message += line.substr(0, line.size() - kFence.size());
      if (message.ends_with('\n')) message.pop_back();
      return message;
    }
    // A fence opens a message, or the argument of a command. A paste that has both of its own is left alone.
    const size_t fence = line.find(kFence);
    const bool opens =
        fence == 0 || (line.starts_with('/') && fence != std::string::npos && fence == line.find(' ') + 1);
    if (message.empty() && opens && fence == line.rfind(kFence)) {
      message = line.erase(fence, kFence.size());
      if (message.size() > fence) message += '\n';
      is_fenced = true;
      continue;
    }
    if (!line.ends_with('\\')) return message + line;
    line.back() = '\n';
    message += line;
  }
}

}  // namespace hunch::cli
