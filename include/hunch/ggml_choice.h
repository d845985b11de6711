#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Which ggml runs the devices. A packaged hunch comes with one, and prefers the user's (docs/gpu.md). The choice is
// made once in a process, when devices are first looked for.
namespace hunch {

// Names a prefix in which the user has installed ggml. Call it before any thread starts.
void prefer_ggml_in(const std::filesystem::path& prefix);

// Sentences that say why each ggml was passed over, and then which one is used, if any.
std::vector<std::string> describe_ggml_choice();

}  // namespace hunch
