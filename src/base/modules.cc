#include "base/modules.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/conventions.h"
#include "base/os/process.h"
#include "base/system.h"

namespace hunch {

std::vector<std::filesystem::path> module_folders() {
  const std::filesystem::path program = os::program_path().parent_path();
  const std::filesystem::path library = os::own_library().parent_path();  // such as Python's extension
  std::vector<std::filesystem::path> folders;
  for (const std::filesystem::path& folder : {library, program, program.parent_path() / HUNCH_MODULE_FOLDER,
                                              std::filesystem::path(HUNCH_PREFIX) / HUNCH_MODULE_FOLDER}) {
    // A relative one would load code from wherever the program is run.
    if (folder.is_absolute() && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

std::optional<std::filesystem::path> find_module(const std::string& name) {
  for (const std::filesystem::path& folder : module_folders()) {
    std::filesystem::path file = folder / fmt::format("hunch-{}{}", name, os::kLibrarySuffix);
    if (std::error_code ignored; exists(file, ignored)) return file;
  }
  return std::nullopt;
}

const void* load_module(const std::string& name) {
  const std::optional<std::filesystem::path> file = find_module(name);
  if (!file) return nullptr;
  void* library = nullptr;
  try {
    library = os::load_library(*file);
  } catch (const Error& error) {
    fail(ErrorKind::io, "the {} module does not load: {}", name, error.what());
  }
  using Entry = const void* (*)(const char* version);
  const auto entry = reinterpret_cast<Entry>(os::find_symbol(library, fmt::format("hunch_{}_module", name)));
  const void* interface = entry != nullptr ? entry(HUNCH_MODULE_VERSION) : nullptr;
  if (interface == nullptr)
    fail(ErrorKind::io, "{} is from another version of hunch; build it again, or remove it", file->string());
  return interface;
}

}  // namespace hunch
