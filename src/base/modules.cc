#include "base/modules.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.h"
#include "base/system.h"

namespace hunch {
namespace {

// Of the shared library that holds this code, such as Python's extension. It may be empty or relative in a program.
std::filesystem::path own_folder() {
  Dl_info own{};
  if (dladdr(reinterpret_cast<void*>(&own_folder), &own) == 0) return {};
  return std::filesystem::path(own.dli_fname).parent_path();
}

}  // namespace

std::vector<std::filesystem::path> module_folders() {
  const std::filesystem::path program = os::program_path().parent_path();
  std::vector<std::filesystem::path> folders;
  for (const std::filesystem::path& folder : {own_folder(), program, program.parent_path() / HUNCH_MODULE_FOLDER,
                                              std::filesystem::path(HUNCH_PREFIX) / HUNCH_MODULE_FOLDER}) {
    // A relative one would load code from wherever the program is run.
    if (folder.is_absolute() && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

const void* load_module(const std::string& name) {
  for (const std::filesystem::path& folder : module_folders()) {
    const std::filesystem::path file = folder / fmt::format("hunch-{}.so", name);
    if (std::error_code ignored; !exists(file, ignored)) continue;
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail(ErrorKind::io, "the {} module does not load: {}", name, dlerror());
    using Entry = const void* (*)(const char* version);
    const auto entry = reinterpret_cast<Entry>(dlsym(library, fmt::format("hunch_{}_module", name).c_str()));
    const void* interface = entry != nullptr ? entry(HUNCH_VERSION) : nullptr;
    if (interface == nullptr) fail(ErrorKind::io, "{} is from another version of hunch", file.string());
    return interface;
  }
  return nullptr;
}

}  // namespace hunch
