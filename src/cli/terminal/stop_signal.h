#pragma once

#include "base/file.h"

namespace hunch::cli {

// SIGINT and SIGTERM, for a server. From the constructor on, either ends the program at once, even as a container's
// first process. The program has one of these.
class StopSignal {
 public:
  enum class Kind : char { stop, hangup };

  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;

  // The next signal only makes `wait` return. The one after it ends the program again.
  void catch_one();
  // From now on, SIGHUP only makes `wait` return.
  void catch_hangups();
  Kind wait();

 private:
  Descriptor read_end_;
  Descriptor write_end_;
};

}  // namespace hunch::cli
