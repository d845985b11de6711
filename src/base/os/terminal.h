#pragma once

#include <string_view>

// Text is UTF-8, and the descriptors are those of base/os/files.h.
namespace hunch::os {

// One that is written to also obeys ANSI escape codes.
bool is_terminal(int fd);

// Unbuffered. Returns false and sets errno if it fails, to EPIPE if the reader is gone.
bool write_output(std::string_view text);
void write_error(std::string_view text);
// Returns false, and writes nothing, where that one might have to wait. `line` is short.
bool try_write_error(std::string_view line);

}  // namespace hunch::os
