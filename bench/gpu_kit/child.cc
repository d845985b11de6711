#include "child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

namespace hunch::kit {
namespace {

volatile std::sig_atomic_t is_interrupted = 0;

// In a process group of its own, and bound to die with this process, which posix_spawn cannot arrange. Returns an error
// number.
int spawn(pid_t& child, std::vector<std::string>& words, const std::string& output, const std::string& errors) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};  // carry the error, or close as the program starts
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno;
  const pid_t parent = getpid();
  child = fork();
  int error = child < 0 ? errno : 0;
  if (child == 0) {
    const auto redirect = [](int stream, const char* file, int flags) {
      const int opened = open(file, flags | O_CLOEXEC, 0600);
      return opened >= 0 && dup2(opened, stream) >= 0;
    };
    if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        redirect(0, "/dev/null", O_RDONLY) && redirect(1, output.c_str(), O_WRONLY | O_CREAT) &&
        redirect(2, errors.c_str(), O_WRONLY | O_CREAT))
      execv(pointers[0], pointers.data());
    error = errno;
    [[maybe_unused]] const ssize_t written = write(ends[1], &error, sizeof error);
    _exit(1);
  }
  close(ends[1]);
  if (read(ends[0], &error, sizeof error) > 0) waitpid(child, nullptr, 0);
  close(ends[0]);
  return error;
}

bool has_ended(pid_t child, int& status) {
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return waitpid(child, &status, WNOHANG) != 0;
}

Finished cut() { return {is_interrupted != 0 ? "was interrupted" : "was cut at its time limit", true}; }

Finished wait_for(pid_t child, Deadline deadline) {
  int status = 0;
  while (!has_ended(child, status)) {
    if (now() < deadline && is_interrupted == 0) continue;
    kill(-child, SIGKILL);
    // The next child needs its memory, but it may be stuck in a driver for good.
    const Deadline patience = now() + Seconds(2);
    while (!has_ended(child, status) && now() < patience) continue;
    return cut();
  }
  if (WIFSIGNALED(status)) return {fmt::format("crashed with signal {}", WTERMSIG(status))};
  return {status == 0 ? "" : fmt::format("failed with status {}", WEXITSTATUS(status))};
}

}  // namespace

std::vector<Json> Finished::records() const {
  std::vector<Json> found;
  for (const std::string& line : lines_of(output)) {
    if (Json record = Json::parse(line, nullptr, false); record.is_object()) found.push_back(std::move(record));
  }
  return found;
}

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE})
    std::signal(signal, [](int) { is_interrupted = 1; });
  std::signal(SIGCHLD, SIG_DFL);  // if the parent ignores it, there is no status to wait for
}

Finished run_child(std::vector<std::string> words, Deadline deadline, const std::filesystem::path& scratch) {
  if (now() >= deadline || is_interrupted != 0) return cut();
  const std::filesystem::path output = scratch / "output", errors = scratch / "errors";
  for (const std::filesystem::path& file : {output, errors}) remove(file);
  pid_t child = 0;
  if (const int error = spawn(child, words, output, errors); error != 0)
    return {fmt::format("did not start: {}", std::strerror(error))};
  Finished finished = wait_for(child, deadline);
  finished.output = text_of(output);
  finished.errors = text_of(errors);
  return finished;
}

std::string text_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

std::vector<std::string> lines_of(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace hunch::kit
