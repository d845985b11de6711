#include "base/os/process.h"

#include <dlfcn.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/system.h"

#ifdef __GLIBC__
#include <link.h>
#endif

extern char** environ;  // POSIX has no header for it

namespace hunch::os {
namespace {

std::vector<char*> argument_pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::vector<std::string> start_program(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit then fails the write, with a message
  return {argv + 1, argv + argc};
}

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void set_variable(const char* name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name, value->c_str(), 1);
  } else {
    unsetenv(name);
  }
}

std::filesystem::path account_home() {
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : ".";
}

std::string host_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

int run_program(std::vector<std::string> words) {
  std::signal(SIGCHLD, SIG_DFL);  // if the parent ignores it, there is no status to wait for
  pid_t child = 0;
  const int code = posix_spawnp(&child, words[0].c_str(), nullptr, nullptr, argument_pointers(words).data(), environ);
  if (code != 0) {
    errno = code;
    return -1;
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return -1;
  }
  return status;
}

void become_program(std::vector<std::string> words) { execvp(words[0].c_str(), argument_pointers(words).data()); }

void* load_library(const std::filesystem::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorKind::io, "{}", dlerror());
  return library;
}

void* find_symbol(void* library, const std::string& name) { return dlsym(library, name.c_str()); }

std::filesystem::path own_library() {
  Dl_info own{};
  void* const code = reinterpret_cast<void*>(&argument_pointers);
#ifdef __GLIBC__
  // For a program, dli_fname is argv[0], which may name a link or anything else. This name is empty then.
  link_map* object = nullptr;
  return dladdr1(code, &own, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 ? object->l_name : "";
#else
  std::error_code ignored;
  return dladdr(code, &own) != 0 && !equivalent(program_path(), own.dli_fname, ignored) ? own.dli_fname : "";
#endif
}

void use_full_long_double() {}

}  // namespace hunch::os
