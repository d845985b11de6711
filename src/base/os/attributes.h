#pragma once

#include <filesystem>
#include <string>

// Where MinGW's std::filesystem falls short: it has only whole seconds, no access lists and no links. These follow
// links, and ignore errors.
namespace hunch::os {

// The earliest of all times if there is no such file.
std::filesystem::file_time_type time_written(const std::filesystem::path& path);
void set_time_written(const std::filesystem::path& path, std::filesystem::file_time_type time);

// Who may use a file, in a form that is only for `set_permissions`.
std::string permissions_of(const std::filesystem::path& path);
void set_permissions(const std::filesystem::path& path, const std::string& permissions);

}  // namespace hunch::os
