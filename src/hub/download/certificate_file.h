#pragma once

#include <filesystem>

namespace hunch::hub {

// libcurl knows only where the system that built it keeps its certificates, and a package takes it to other systems.
// Empty if libcurl's own choice stands.
std::filesystem::path find_certificates();

}  // namespace hunch::hub
