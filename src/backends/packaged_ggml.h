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

  // The ggml back end on an installed ggml that fits it and has a GPU, or else on the bundled one. `prefix`, which may
  // be empty, is tried before the system's. Throws ErrorKind::io if the bundled one does not start either.
  Opened (*open)(const std::filesystem::path& prefix, const PassOver& pass_over);
};

// Logs a package's `describe_ggml_choice()` once, if it matters: a device will be used, or the user named a ggml.
void log_ggml_choice(const std::function<void(std::string_view)>& log, bool uses_device);

}  // namespace hunch
