#pragma once

#include <memory>

#include "base/file.h"

namespace hunch::os {

// From now on, a write to a pipe that nobody reads fails, and does not end the program.
void survive_closed_pipes();

// While one exists, Ctrl-C sets a flag instead of ending the program. A second Ctrl-C ends it.
class InterruptScope {
 public:
  InterruptScope();
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  bool was_interrupted() const { return is_pending(); }
  // For a C callback, which cannot be handed the scope.
  static bool is_pending();

 private:
  struct Previous;
  std::unique_ptr<Previous> previous_;
};

// SIGINT and SIGTERM, for a server; on Windows Ctrl-C, Ctrl-Break and the closing of its console. From the constructor
// on, each ends the program at once, even as a container's first process. The program has one of these.
class StopSignal {
 public:
  enum class Kind : char { stop, hangup };

  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;

  // The next signal only makes `wait` return. The one after it ends the program again.
  void catch_one();
  // From now on, SIGHUP only makes `wait` return. Windows has no such signal.
  void catch_hangups();
  Kind wait();

 private:
  Descriptor read_end_;
  Descriptor write_end_;
};

}  // namespace hunch::os
