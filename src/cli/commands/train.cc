#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/system.h"
#include "cli/commands/teach.h"
#include "cli/environment.h"

extern char** environ;  // POSIX has no header for it

namespace hunch::cli {
namespace {

// It only finds PyTorch, which takes seconds to import.
constexpr const char* kTrainerProbe = R"(
import importlib.util, sys
for name in "hunch.train", "torch":
    try:
        if importlib.util.find_spec(name) is None:
            sys.exit("No module named " + repr(name))
    except Exception as error:
        sys.exit(str(error))
)";

std::vector<char*> argument_pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

[[noreturn]] void fail_without_trainer(std::string_view cause) {
  fail(ErrorKind::unsupported,
       "{}. To install hunch[train], run pip install '.[train]' in hunch's source folder. HUNCH_PYTHON names another "
       "Python.",
       cause);
}

void expect_trainer(const std::string& python) {
  std::vector<std::string> words = {python, "-c", kTrainerProbe};
  std::signal(SIGCHLD, SIG_DFL);  // if the parent ignores it, there is no status to wait for
  pid_t child = 0;
  if (const int code = posix_spawnp(&child, python.c_str(), nullptr, nullptr, argument_pointers(words).data(), environ))
    fail_without_trainer(fmt::format("cannot run {}: {}", python, std::generic_category().message(code)));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_from_errno("wait for", python);
  }
  if (status != 0) fail_without_trainer(fmt::format("{} cannot import the trainer", python));
}

// pip puts this program into a virtual environment, which need not be active.
std::string default_python() {
  std::error_code ignored;
  const std::filesystem::path folder = os::program_path().parent_path();
  const bool is_in_environment = !folder.empty() && std::filesystem::exists(folder / "../pyvenv.cfg", ignored);
  return is_in_environment ? folder / "python3" : "python3";
}

}  // namespace

void execute_trainer(std::span<char*> arguments) {
  const std::string python = variable("HUNCH_PYTHON").value_or(default_python());
  setenv("PYTHONSAFEPATH", "1", 1);  // or a `hunch` in the current folder would be imported
  expect_trainer(python);
  std::vector<std::string> words = {python, "-m", "hunch.train"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  execvp(python.c_str(), argument_pointers(words).data());
  fail_from_errno("run", python);
}

}  // namespace hunch::cli
