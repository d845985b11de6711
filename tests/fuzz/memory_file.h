#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "base/file.h"

namespace hunch::test {

// Gives a fuzzer's input a path, without the cost of a disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : fd_(memfd_create("input", MFD_CLOEXEC)) {
    if (write(fd_.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) std::abort();
  }

  std::filesystem::path path() const { return "/proc/self/fd/" + std::to_string(fd_.get()); }

 private:
  Descriptor fd_;
};

}  // namespace hunch::test
