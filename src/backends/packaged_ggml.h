#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "backends/registry.h"

namespace hunch {

// The interface of hunch-gpu.so, a module that only the packages have.
struct PackagedGgml {
  struct Opened {
    const BackendType* type = nullptr;
    std::string origin;  // ends the sentence "Using ggml 0.12.0, "
  };
  using PassOver = std::function<void(std::string_view which, std::string_view why)>;
  static constexpr std::string_view kFindsNoGpu = "it finds no GPU";  // the one `why` that is no fault

  // The ggml back end on an installed ggml that fits it and has a GPU, or else on the bundled one. `prefix`, which may
  // be empty, is tried before the system's. Throws ErrorKind::io if the bundled one does not start either.
  Opened (*open)(const std::filesystem::path& prefix, const PassOver& pass_over);
  // False if `open` would only start the bundled ggml, on a machine that has no GPU's device file.
  bool (*may_find_gpu)(const std::filesystem::path& prefix);
};

// False if "auto" can do without a search, which would load a package's ggml and every Vulkan driver in vain.
bool may_find_gpu();

// Logs why a ggml was broken or refused, and the rest of a package's `describe_ggml_choice()` if it matters: a device
// will be used, or the user named a ggml. A process logs each line once.
void log_ggml_choice(const std::function<void(std::string_view)>& log, bool uses_device);
// The sentences on those that were broken or refused, each after ". ", to end a message.
std::string ggml_faults();

}  // namespace hunch
