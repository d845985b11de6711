#pragma once

#include <string>
#include <string_view>

#include "base/os/conventions.h"

// For one part of a path, without separators. Windows forbids some characters, drops a last dot or space, and takes
// names such as "nul" and "com1.txt" for devices.
namespace hunch {

// Whether it would name an ordinary file, with just this name.
bool is_file_name(std::string_view name, os::Naming naming = os::kNaming);

// `text` as the start of such a name.
std::string as_file_name_start(std::string_view text, os::Naming naming = os::kNaming);

}  // namespace hunch
