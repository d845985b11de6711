#pragma once

#include <string>

#include "backends/registry.h"

namespace hunch {

// A back end whose kernels come from a library that can be replaced without hunch.
class VersionedBackendType : public BackendType {
 public:
  virtual std::string library_version() const = 0;
};

}  // namespace hunch
