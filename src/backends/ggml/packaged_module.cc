// hunch-gpu.so, which binds the packages' ggml back end to a ggml. scripts/package.py fills the folder ggml/ beside it:
//   backend.so   the back end, which names no ggml library, and so takes whichever is in scope
//   bundled.so   an empty library that needs backend.so and the bundled ggml, which puts them into one private scope
//   hunch-probe  a program that tries the Vulkan drivers (packaged_probe.cc)
//   *.h          the headers that the back end was compiled with

#include <dlfcn.h>
#include <fcntl.h>
#include <ggml-backend.h>
#include <glob.h>
#include <poll.h>
#include <spawn.h>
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
  const void* type =
      function_in<const void*(const char*)>(open_library(file), "hunch_ggml_module")(HUNCH_MODULE_VERSION);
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
  if (dlopen("libggml-base" HUNCH_GGML_SUFFIX, RTLD_NOW | RTLD_NOLOAD) != nullptr)
    fail(ErrorKind::unsupported, "this process has already loaded a ggml of that name");
  open_library(folder / "libggml-base.so");
  // `cmake --install` leaves libggml without a path to its back ends, so it could take those of another version from
  // the system's folders. It prefers those that are already loaded. Plug-ins have no number after .so.
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("libggml-") && name.ends_with(HUNCH_GGML_SUFFIX)) open_library(entry.path());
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
  if (!has_gpu(library, prefix)) fail(ErrorKind::not_found, "{}", PackagedGgml::kFindsNoGpu);
  open_library(folder / "libggml.so", RTLD_GLOBAL);
  return backend_in(packaged_folder() / "backend.so");
}

// The probe gets no descriptor of this process but `report`: if it hung, it would keep a server's port. -1 if it does
// not run.
pid_t spawn_probe(int report) {
  constexpr int kReportDescriptor = 3;
  posix_spawn_file_actions_t actions;
  if (posix_spawn_file_actions_init(&actions) != 0) return -1;
  posix_spawn_file_actions_adddup2(&actions, report, kReportDescriptor);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, kReportDescriptor + 1);
  std::string program = packaged_folder() / "hunch-probe", ggml = packaged_folder() / "bundled.so";
  const std::array<char*, 3> words = {program.data(), ggml.data(), nullptr};
  pid_t child = -1;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? child : -1;
}

// A package's user has Vulkan started without having asked for a GPU. So another process tries the driver first.
void expect_driver_to_start() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const pid_t child = spawn_probe(ends[1]);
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
  expect_driver_to_start();
  return backend_in(packaged_folder() / "bundled.so");
}

std::vector<path> installed_prefixes(const path& named) {
  std::vector<path> prefixes;
  if (!named.empty()) prefixes.push_back(named);
  for (const path system : {"/usr/local", "/usr"}) {
    if (system != named && !library_folder(system).empty()) prefixes.push_back(system);
  }
  return prefixes;
}

// Those of the kernel's own drivers, of NVIDIA's, and of WSL's.
bool has_gpu_file() {
  glob_t found{};
  const bool has_any = glob("/dev/{dri/renderD*,nvidia*,dxg}", GLOB_BRACE | GLOB_NOSORT, nullptr, &found) == 0;
  globfree(&found);
  return has_any;
}

bool has_gpu_file_or_own_ggml(const path& named) { return has_gpu_file() || !installed_prefixes(named).empty(); }

PackagedGgml::Opened open_best(const path& named, const PackagedGgml::PassOver& pass_over) {
  for (const path& prefix : installed_prefixes(named)) {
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
  static const hunch::PackagedGgml packaged{&hunch::ggml::open_best, &hunch::ggml::has_gpu_file_or_own_ggml};
  return std::string_view(version) == HUNCH_MODULE_VERSION ? &packaged : nullptr;
}
