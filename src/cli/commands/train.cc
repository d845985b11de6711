#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/os/conventions.h"
#include "base/os/process.h"
#include "base/system.h"
#include "cli/commands/teach.h"
#include "cli/environment.h"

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

[[noreturn]] void fail_without_trainer(std::string_view cause) {
  fail(ErrorKind::unsupported,
       "{}. To install hunch[train], run pip install '.[train]' in hunch's source folder. HUNCH_PYTHON names another "
       "Python.",
       cause);
}

void expect_trainer(const std::string& python) {
  const int status = os::run_program({python, "-c", kTrainerProbe});
  if (const int code = errno; status < 0)
    fail_without_trainer(fmt::format("cannot run {}: {}", python, std::generic_category().message(code)));
  if (status != 0) fail_without_trainer(fmt::format("{} cannot import the trainer", python));
}

// pip puts this program into a virtual environment, which need not be active.
std::string default_python() {
  std::error_code ignored;
  const std::filesystem::path folder = os::program_path().parent_path();
  const bool is_in_environment = !folder.empty() && std::filesystem::exists(folder / "../pyvenv.cfg", ignored);
  return is_in_environment ? (folder / os::kPython).string() : os::kPython;
}

}  // namespace

void execute_trainer(std::span<const std::string> arguments) {
  const std::string python = variable("HUNCH_PYTHON").value_or(default_python());
  os::set_variable("PYTHONSAFEPATH", "1");  // or a `hunch` in the current folder would be imported
  expect_trainer(python);
  std::vector<std::string> words = {python, "-m", "hunch.train"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  os::become_program(words);
  fail_from_errno("run", python);
}

}  // namespace hunch::cli
