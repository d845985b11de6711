#include "backends/devices.h"

#include <charconv>

#include "base/error.h"
#include "base/modules.h"

namespace hunch {
namespace {

const DeviceModule& load_ggml_module() {
  if (const void* found = load_module("ggml")) return *static_cast<const DeviceModule*>(found);
  fail(ErrorKind::unsupported, "this hunch was built without ggml; docs/gpu.md says how to add it");
}

}  // namespace

const DeviceModule& ggml_module() {
  static const DeviceModule& module = load_ggml_module();
  return module;
}

bool is_in_first_layers(const gguf::Tensor& tensor, int layers) {
  constexpr std::string_view kPrefix = "blk.";
  const std::string& name = tensor.name;
  int layer = layers;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer < layers;
}

}  // namespace hunch
