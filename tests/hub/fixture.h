#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <string>

#include "hub/resolve.h"
#include "hub/tiny_model.h"
#include "hunch/hub.h"
#include "support/files.h"

namespace hunch::test {

// Empty caches, a tiny model, and a record of what was reported. Offline, unless a test names its own server.
class HubFixture : public testing::Test {
 protected:
  // Without asking whether the model runs, so that any bytes can stand for weights.
  std::filesystem::path resolve(const std::string& name) { return hunch::hub::model_file(name, options, reporter); }
  auto resolving(const std::string& name) {
    return [this, name] { resolve(name); };
  }

  TempDir dir;
  TinyModel model;
  HubOptions options{.endpoint = "", .hub_cache = dir / "hub", .cache = dir / "hunch", .offline = true};
  std::vector<std::string> finished;  // tasks
  std::string notices;
  Reporter reporter{[this](std::string_view task, uint64_t done, uint64_t total) {
                      EXPECT_LE(done, total);
                      if (done == total) finished.emplace_back(task);
                    },
                    [this](std::string_view line) { notices.append(line).push_back('\n'); }};
};

// Changes 64 bytes in place, and keeps the file's size and time.
inline void damage(const std::filesystem::path& file, uint64_t offset) {
  const auto time = last_write_time(file);
  std::fstream(file).seekp(static_cast<std::streamoff>(offset)) << std::string(64, '\x11');
  last_write_time(file, time);
}

// As a loader reads it.
inline std::string read_all(const InputFile& file) {
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

// Makes writes past `bytes` fail, as on a full disk, while it lives.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &saved_);
    const rlimit limit{bytes, saved_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &saved_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit saved_{};
};

// Runs `work` in a child process, whose exit code is what it returns.
template <class Work>
pid_t spawn(Work work) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    _exit(work());
  } catch (...) {
    _exit(255);
  }
}

// The exit code, or -1 for a child that was killed.
inline int wait_for(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace hunch::test
