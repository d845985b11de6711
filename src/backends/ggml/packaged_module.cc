// hunch-gpu.so, which binds the packages' ggml back end to a ggml. scripts/package.py fills the folder ggml/ beside it:
//   backend.so   the back end, which names no ggml library, and so takes whichever is in scope
//   bundled.so   an empty library that needs backend.so and the bundled ggml, which puts them into one private scope
//   *.h          the headers that the back end was compiled with

#include <dlfcn.h>
#include <fcntl.h>
#include <ggml-backend.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <iterator>

#include "backends/packaged_ggml.h"
#include "base/error.h"

namespace hunch::ggml {
namespace {

using std::filesystem::path;

constexpr int kDriverStartSeconds = 10;  // a card that has to wake up takes a few

path packaged_folder() {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&packaged_folder), &own);
  return path(own.dli_fname).parent_path() / "ggml";
}

void* open_library(const path& file, int scope = RTLD_LOCAL) {
  void* library = dlopen(file.c_str(), RTLD_NOW | scope);
  if (library == nullptr) fail(ErrorKind::io, "a library does not load: {}", dlerror());
  return library;
}

template <class Function>
Function* function_in(void* library, const char* name) {
  void* found = dlsym(library, name);
  if (found == nullptr) fail(ErrorKind::io, "it lacks {}", name);
  return reinterpret_cast<Function*>(found);
}
#define HUNCH_GGML_FUNCTION(library, name) function_in<decltype(name)>(library, #name)

const BackendType* backend_in(const path& file) {
  const void* type = function_in<const void*(const char*)>(open_library(file), "hunch_ggml_module")(HUNCH_VERSION);
  if (type == nullptr) fail(ErrorKind::io, "{} is from another version of hunch", file.string());
  return static_cast<const BackendType*>(type);
}

// Empty if the prefix has no ggml.
path library_folder(const path& prefix) {
  for (const char* name : {"lib", "lib64", "lib/" HUNCH_LIBRARY_ARCHITECTURE}) {
    if (std::error_code ignored; exists(prefix / name / "libggml.so", ignored)) return prefix / name;
  }
  return {};
}

// ggml changes its structs, enums and signatures under one soname, and even between two releases under one version. So
// only equal headers show that a library fits. They are compared before any of its code runs.
void expect_same_headers(const path& prefix) {
  using Bytes = std::istreambuf_iterator<char>;
  for (const char* name : {"ggml.h", "ggml-alloc.h", "ggml-backend.h"}) {
    std::ifstream own(prefix / "include" / name), packaged(packaged_folder() / name);
    if (!own || !std::equal(Bytes(own), Bytes(), Bytes(packaged), Bytes())) {
      fail(ErrorKind::unsupported,
           "its include/{} is not that of ggml {}, for which this hunch was built; docs/gpu.md says how to build the "
           "module for another",
           name, HUNCH_GGML_VERSION);
    }
  }
}

void* open_installed(const path& folder) {
  if (dlopen(HUNCH_GGML_BASE_SONAME, RTLD_NOW | RTLD_NOLOAD) != nullptr)
    fail(ErrorKind::unsupported, "this process has already loaded a ggml of that name");
  open_library(folder / "libggml-base.so");
  if (void* library = dlopen((folder / "libggml.so").c_str(), RTLD_NOW)) return library;
  // `cmake --install` leaves libggml without a path to its back ends. It finds those that are already loaded.
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const path& file = entry.path();
    if (file.filename().string().starts_with("libggml-") && file.extension() == ".so") open_library(file);
  }
  return open_library(folder / "libggml.so");
}

bool has_gpu(void* library, const path& prefix) {
  HUNCH_GGML_FUNCTION(library, ggml_log_set)([](ggml_log_level, const char*, void*) {}, nullptr);
  const auto count = HUNCH_GGML_FUNCTION(library, ggml_backend_dev_count);
  for (const path& folder : {prefix / "bin", library_folder(prefix)}) {  // for a build whose back ends are plug-ins
    if (count() == 0) HUNCH_GGML_FUNCTION(library, ggml_backend_load_all_from_path)(folder.c_str());
  }
  for (size_t index = 0; index < count(); ++index) {
    ggml_backend_dev_t device = HUNCH_GGML_FUNCTION(library, ggml_backend_dev_get)(index);
    const auto type = HUNCH_GGML_FUNCTION(library, ggml_backend_dev_type)(device);
    if (type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU) return true;
  }
  return false;
}

const BackendType* backend_on_installed(const path& prefix) {
  const path folder = library_folder(prefix);
  if (folder.empty()) fail(ErrorKind::not_found, "there is no lib/libggml.so");
  expect_same_headers(prefix);
  void* library = open_installed(folder);
  if (const std::string_view version = HUNCH_GGML_FUNCTION(library, ggml_version)(); version != HUNCH_GGML_VERSION)
    fail(ErrorKind::unsupported, "it is version {}, and this hunch was built for {}", version, HUNCH_GGML_VERSION);
  if (!has_gpu(library, prefix)) fail(ErrorKind::not_found, "it finds no GPU");
  open_library(folder / "libggml.so", RTLD_GLOBAL);
  return backend_in(packaged_folder() / "backend.so");
}

[[noreturn]] void start_driver_and_exit(const BackendType& type, int report) {
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  try {
    type.devices();
  } catch (...) {  // The parent will meet it too, and can report it.
  }
  _exit(write(report, "", 1) == 1 ? 0 : 1);
}

// Every user of a package has Vulkan started, whether they want a GPU or not. So a child process tries the driver
// first.
void expect_driver_to_start(const BackendType& type) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const pid_t child = fork();
  if (child == 0) start_driver_and_exit(type, ends[1]);
  close(ends[1]);
  pollfd report{.fd = ends[0], .events = POLLIN};
  int ready = 0;
  while ((ready = poll(&report, 1, kDriverStartSeconds * 1000)) < 0 && errno == EINTR) continue;
  close(ends[0]);
  if (child < 0) return;
  if (ready == 0) {
    kill(child, SIGKILL);  // It may be stuck in the kernel, so it is not waited for.
    fail(ErrorKind::io, "the Vulkan driver does not start within {} s", kDriverStartSeconds);
  }
  waitpid(child, nullptr, 0);
  if ((report.revents & POLLIN) == 0) fail(ErrorKind::io, "the Vulkan driver crashes as it starts");
}

const BackendType* backend_on_bundled() {
  dlopen("libvulkan.so.1", RTLD_NOW);  // the system's loader, if it has one, which then stands in for the bundled one
  const BackendType* type = backend_in(packaged_folder() / "bundled.so");
  expect_driver_to_start(*type);
  return type;
}

PackagedGgml::Opened open_best(const path& named, const PackagedGgml::PassOver& pass_over) {
  std::vector<path> prefixes;
  if (!named.empty()) prefixes.push_back(named);
  for (const path system : {"/usr/local", "/usr"}) {
    if (system != named && !library_folder(system).empty()) prefixes.push_back(system);
  }
  for (const path& prefix : prefixes) {
    try {
      return {backend_on_installed(prefix), "from " + prefix.string()};
    } catch (const Error& error) {
      pass_over("the ggml in " + prefix.string(), error.what());
    }
  }
  return {backend_on_bundled(), "which comes with hunch"};
}

}  // namespace
}  // namespace hunch::ggml

extern "C" const void* hunch_gpu_module(const char* version) {
  static const hunch::PackagedGgml packaged{&hunch::ggml::open_best};
  return std::string_view(version) == HUNCH_VERSION ? &packaged : nullptr;
}
