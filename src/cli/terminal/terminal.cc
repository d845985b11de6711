#include "cli/terminal/terminal.h"

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/os/files.h"
#include "base/os/terminal.h"
#include "base/utf8.h"
#include "cli/environment.h"
#include "cli/exit_codes.h"
#include "cli/flag_names.h"

namespace hunch::cli {
namespace {

std::string escaped(std::string_view text, bool keep_lines) {
  std::string shown;
  while (!text.empty()) {
    const utf8::Decoded decoded = utf8::decode(text);
    text.remove_prefix(decoded.length);
    const char32_t c = decoded.code_point;
    if (keep_lines && c == '\r') continue;
    if ((c < 0x20 || (c >= 0x7f && c < 0xa0)) && !(keep_lines && (c == '\n' || c == '\t'))) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned>(c));
    } else {
      utf8::append(shown, c);
    }
  }
  return shown;
}

void write_stdout(const std::string& text) {
  if (os::write_output(text)) return;
  if (errno == EPIPE) std::_Exit(kClosedPipeExit);  // as quietly as if the parent had not ignored SIGPIPE
  fail_from_errno("write", "the output");
}

// Erases an unfinished progress line.
std::string line_start() { return os::is_terminal(os::kStandardError) ? "\r\x1b[K" : ""; }

std::string notice_text(std::string_view line) { return line_start() + with_flag_names(escaped(line, false)) + "\n"; }

}  // namespace

void print_text(std::string_view text) {
  write_stdout(os::is_terminal(os::kStandardOutput) ? escaped(text, true) : std::string(text));
}

void print_text_in_colour(std::string_view text, int ansi_colour) {
  write_stdout(fmt::format("\x1b[{}m{}\x1b[0m", ansi_colour, escaped(text, true)));
}

bool shows_colour() { return os::is_terminal(os::kStandardOutput) && !variable("NO_COLOR"); }

void print_notice(std::string_view line) { os::write_error(notice_text(line)); }

void print_log_line(std::string_view line) {
  static std::mutex mutex;
  static size_t lost = 0;
  const std::lock_guard lock(mutex);
  const std::string text = lost == 0 ? std::string(line) : fmt::format("{} (after {} lost lines)", line, lost);
  lost = os::try_write_error(notice_text(text)) ? 0 : lost + 1;
}

void print_error(std::string_view cause) { print_notice(fmt::format("hunch: {}", cause)); }

bool print_status(std::string_view line) {
  if (!os::is_terminal(os::kStandardError)) return false;
  os::write_error(line_start() + escaped(line, false));
  return true;
}

Reporter terminal_reporter() {
  struct Shown {
    std::string task;
    int step = -1;
  };
  const auto on_progress = [shown = std::make_shared<Shown>()](std::string_view task, uint64_t done, uint64_t total) {
    constexpr uint64_t kWorthShowing = 4'000'000;
    if (total < kWorthShowing) return;
    const bool is_terminal = os::is_terminal(os::kStandardError);
    const double fraction = static_cast<double>(done) / static_cast<double>(total);
    const int step = static_cast<int>(fraction * (is_terminal ? 500 : 4));
    if (shown->task == task && shown->step == step) return;
    *shown = {std::string(task), step};
    os::write_error(fmt::format("{}{}: {}% ({} of {} MB){}", line_start(), escaped(task, false),
                                static_cast<int>(fraction * 100), done / 1'000'000, total / 1'000'000,
                                is_terminal && done < total ? "" : "\n"));
  };
  return {.on_progress = on_progress, .on_notice = print_notice};
}

}  // namespace hunch::cli
