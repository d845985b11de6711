#pragma once

#include <stdexcept>
#include <string>

namespace hunch {

// What went wrong, in the terms that decide a caller's reaction. The command line maps each to an exit code.
enum class ErrorKind {
  invalid_argument,  // a request or an option is wrong
  not_found,         // a file or a model does not exist, or access to it was refused
  bad_file,          // a file is damaged, foreign or past a limit
  unsupported,       // a valid file needs something that hunch lacks
  io,                // reading, writing or allocating failed
  network,           // a download failed, or a stage is out of reach
  context_overflow,  // a prompt does not fit the context
};

// The one exception type for bad input and failed I/O. Its message is one line that names the cause. The message may
// quote untrusted text, so escape it for the place where it is shown. It names an option by its
// field, in backquotes, such as `stages.layers`.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace hunch
