// ggml does not tell a driver's version. These few declarations spare the build Vulkan's headers.

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

#include "jobs.h"

namespace hunch::kit {
namespace {

struct ApplicationInfo {
  int32_t type = 0;
  void* next = nullptr;
  const char* name = nullptr;
  uint32_t version = 0;
  const char* engine = nullptr;
  uint32_t engine_version = 0;
  uint32_t api_version = 1 << 22 | 2 << 12;  // 1.2, as ggml needs
};

struct InstanceCreateInfo {
  int32_t type = 1;
  void* next = nullptr;
  uint32_t flags = 0;
  const ApplicationInfo* application = nullptr;
  std::array<void*, 4> no_layers_or_extensions{};
};

struct DriverProperties {
  int32_t type = 1000196000;
  void* next = nullptr;
  uint32_t id = 0;
  std::array<char, 256> name{}, info{};
  uint32_t conformance_version = 0;
};

struct DeviceProperties2 {
  int32_t type = 1000059001;
  DriverProperties* next = nullptr;
  uint32_t api_version = 0, driver_version = 0, vendor = 0, device = 0, device_type = 0;
  std::array<char, 256> name{};
  std::array<char, 1024> rest{};  // more than the limits and the other members take
};

}  // namespace

std::string describe_vulkan_drivers() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW);  // the one that ggml has loaded, if any
  if (loader == nullptr) return "There is no Vulkan loader";
  const auto create = reinterpret_cast<int (*)(const void*, const void*, void**)>(dlsym(loader, "vkCreateInstance"));
  const auto list = reinterpret_cast<int (*)(void*, uint32_t*, void**)>(dlsym(loader, "vkEnumeratePhysicalDevices"));
  const auto ask = reinterpret_cast<void (*)(void*, void*)>(dlsym(loader, "vkGetPhysicalDeviceProperties2"));
  const ApplicationInfo application;
  const InstanceCreateInfo info{.application = &application};
  void* instance = nullptr;
  if (create == nullptr || list == nullptr || ask == nullptr || create(&info, nullptr, &instance) != 0)
    return "The Vulkan loader finds no driver that starts";
  std::array<void*, 32> devices{};
  uint32_t count = devices.size();
  if (list(instance, &count, devices.data()) < 0 || count == 0) return "The Vulkan drivers find no device";
  std::string text;
  for (uint32_t index = 0; index < count; ++index) {
    DriverProperties driver;
    DeviceProperties2 device{.next = &driver};
    ask(devices[index], &device);
    text += fmt::format("{} [{:04x}:{:04x}]: Vulkan {}.{}, driver {} {}\n", device.name.data(), device.vendor,
                        device.device, device.api_version >> 22, device.api_version >> 12 & 1023, driver.name.data(),
                        driver.info.data());
  }
  return text;
}

}  // namespace hunch::kit
