#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// A module, hunch-NAME.so, is a part of hunch that is loaded on first use, so that the program starts without the
// libraries that the part needs. It exports one C function, hunch_NAME_module, which takes hunch's version and returns
// the module's interface, or null if the module was built for another version.
namespace hunch {

// Where modules are looked for, in order: beside this code, as in a build folder or a Python package, and where
// `cmake --install` puts them.
std::vector<std::filesystem::path> module_folders();

// The module's file, in the first folder that has it.
std::optional<std::filesystem::path> find_module(const std::string& name);

// The module's interface, which lasts as long as the process. Null if no folder has the module. Throws ErrorKind::io if
// the module does not load, or is from another version.
const void* load_module(const std::string& name);

}  // namespace hunch
