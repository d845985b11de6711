#include "child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

extern char** environ;  // POSIX has no header for it

namespace hunch::kit {
namespace {

volatile std::sig_atomic_t is_interrupted = 0;

// In a process group of its own. Returns an error number.
int spawn(pid_t& child, std::vector<std::string>& words, const std::string& output, const std::string& errors) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, output.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, errors.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawn(&child, pointers[0], &actions, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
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
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { is_interrupted = 1; });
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
