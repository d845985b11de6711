#pragma once

#include <string>
#include <string_view>

#include "base/os/signals.h"
#include "hunch/types.h"

namespace hunch::cli {

// Writes to standard output at once. On a terminal, control characters are shown and not obeyed. Throws if it fails.
void print_text(std::string_view text);
void print_text_in_colour(std::string_view text, int ansi_colour);
// Whether standard output is a terminal, and NO_COLOR is not set.
bool shows_colour();

// One line on standard error, always escaped, since it may quote a file or a server. The library's options are
// shown as their flags.
void print_notice(std::string_view line);
// The same, but the line is lost if it would have to wait, as for a pipe that nobody reads. A later line says how many.
void print_log_line(std::string_view line);
void print_error(std::string_view cause);

// A line on standard error that the next one replaces. Returns false, and prints nothing, off a terminal.
bool print_status(std::string_view line);

// Progress on standard error: one line that updates on a terminal, and a line for each quarter elsewhere.
Reporter terminal_reporter();

using os::InterruptScope;

}  // namespace hunch::cli
