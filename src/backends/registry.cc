#include "backends/registry.h"

#include <array>
#include <charconv>

namespace hunch {
namespace {

constexpr std::array kBackendTypes = {&cpu_backend_type, &ggml_backend_type};

}  // namespace

DeviceSearch search_devices() {
  DeviceSearch search;
  for (const auto backend_type : kBackendTypes) {
    try {
      const BackendType& type = backend_type();
      for (Device& device : type.devices()) {
        search.types.emplace(device.name, &type);
        search.devices.push_back(std::move(device));
      }
    } catch (const Error& error) {
      search.error = error;
    }
  }
  return search;
}

DeviceList list_devices() {
  DeviceSearch search = search_devices();
  return {std::move(search.devices), search.error ? search.error->what() : ""};
}

std::optional<Device> best_device(const std::vector<Device>& devices) {
  std::optional<Device> best;
  for (const Device& device : devices) {
    if (device.kind == Device::Kind::gpu && (!best || device.free_bytes > best->free_bytes)) best = device;
  }
  return best;
}

bool is_in_first_layers(const gguf::Tensor& tensor, int layers) {
  constexpr std::string_view kPrefix = "blk.";
  const std::string& name = tensor.name;
  int layer = layers;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer < layers;
}

}  // namespace hunch
