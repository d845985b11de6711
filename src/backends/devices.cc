#include "backends/devices.h"

#include <dlfcn.h>

#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "base/system.h"

namespace hunch {
namespace {

// Beside this code, as in a build folder or a Python package, or else where `cmake --install` puts it.
std::vector<std::filesystem::path> module_folders() {
  const std::filesystem::path program = os::program_path().parent_path();
  std::vector folders = {program, program.parent_path() / HUNCH_MODULE_FOLDER};
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&ggml_module), &own) != 0 && own.dli_fname[0] == '/')
    folders.push_back(std::filesystem::path(own.dli_fname).parent_path());
  folders.push_back(std::filesystem::path(HUNCH_PREFIX) / HUNCH_MODULE_FOLDER);
  return folders;
}

const DeviceModule& load_module() {
  for (const std::filesystem::path& folder : module_folders()) {
    const std::filesystem::path file = folder / "hunch-ggml.so";
    if (std::error_code ignored; !file.is_absolute() || !exists(file, ignored)) continue;
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail(ErrorKind::io, "the ggml module does not load: {}", dlerror());
    const auto entry = reinterpret_cast<decltype(&hunch_ggml_module)>(dlsym(library, "hunch_ggml_module"));
    const DeviceModule* module = entry != nullptr ? entry(HUNCH_VERSION) : nullptr;
    if (module == nullptr) fail(ErrorKind::io, "{} is from another version of hunch", file.string());
    return *module;
  }
  fail(ErrorKind::unsupported, "this hunch was built without ggml; docs/gpu.md says how to add it");
}

}  // namespace

const DeviceModule& ggml_module() {
  static const DeviceModule& module = load_module();
  return module;
}

bool is_in_first_layers(const gguf::Tensor& tensor, int layers) {
  constexpr std::string_view kPrefix = "blk.";
  const std::string& name = tensor.name;
  int layer = layers;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer < layers;
}

}  // namespace hunch
