#pragma once

#include <string_view>

#include "hunch/error.h"

namespace hunch::cli {

inline constexpr int kFailureExit = 1;
inline constexpr int kUsageExit = 2;
inline constexpr int kInterruptedExit = 130;
inline constexpr int kClosedPipeExit = 141;  // what a shell reports for SIGPIPE

struct ErrorExit {
  ErrorKind kind;
  int code;
  std::string_view cause;
};

// docs/cli.md lists these too.
inline constexpr ErrorExit kErrorExits[] = {
    {ErrorKind::invalid_argument, kUsageExit, "A wrong flag or request"},
    {ErrorKind::not_found, 3, "No such file or model"},
    {ErrorKind::bad_file, 4, "A damaged or foreign file"},
    {ErrorKind::unsupported, 5, "An unsupported model or CPU, or no trainer"},
    {ErrorKind::io, 6, "Reading, writing or memory"},
    {ErrorKind::network, 7, "The network"},
    {ErrorKind::context_overflow, 8, "The prompt does not fit the context"},
};

constexpr int exit_code(ErrorKind kind) {
  for (const ErrorExit& each : kErrorExits) {
    if (each.kind == kind) return each.code;
  }
  return kFailureExit;
}

}  // namespace hunch::cli
