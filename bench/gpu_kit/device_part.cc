#include <fmt/format.h>
#include <glob.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>

#include "base/os/process.h"
#include "base/size_text.h"
#include "base/system.h"
#include "hunch/isa.h"
#include "parts.h"

namespace hunch::kit {
namespace {

struct Search {
  std::vector<Device> devices;
  std::string text;
  std::string errors;
  std::string ggml_folder;
};

std::string describe_machine() {
  utsname system{};
  uname(&system);
  std::string name = system.sysname;
  for (const std::string& line : lines_of(text_of("/etc/os-release"))) {
    if (line.starts_with("PRETTY_NAME=")) name = line.substr(line.find('=') + 1);
  }
  std::erase(name, '"');
  return fmt::format("{}, kernel {}, {}\n{}: {} cores, {} kernels, {} of RAM available\n", name, system.release,
                     system.machine, os::cpu_name(), os::usable_processors().cores, isa_name(best_isa()),
                     size_text(os::available_ram().value_or(0)));
}

Search search(const Kit& kit, Deadline deadline) {
  constexpr std::array kKinds = {"GPU", "integrated GPU", "software", "CPU"};
  const Finished job = kit.run({{"job", "devices"}}, deadline);
  Search found{.errors = job.errors + (job.trouble.empty() ? "" : "The search " + job.trouble)};
  for (const Json& record : job.records()) {
    for (const Json& each : record.value("devices", Json::array())) {
      const Device& device = found.devices.emplace_back(Device{each[0], each[1], each[2], each[3], each[4]});
      found.text += fmt::format("{}: {} ({}), {} of {} free\n", device.name, device.description,
                                kKinds.at(static_cast<int>(device.kind)), size_text(device.free_bytes),
                                size_text(device.total_bytes));
    }
    found.ggml_folder = record.value("ggml_folder", found.ggml_folder);
    found.text += record.value("ggml", "") + record.value("drivers", "") + "\n";
  }
  return found;
}

std::optional<Device> pick(const std::vector<Device>& devices, const std::string& name) {
  if (name.empty() && best_device(devices)) return best_device(devices);
  const auto found = std::ranges::find_if(devices, [&](const Device& device) {
    return name.empty() ? device.kind == Device::Kind::integrated_gpu : device.name == name;
  });
  return found == devices.end() ? std::nullopt : std::optional(*found);
}

// A container often gets NVIDIA's libraries without the manifests that name them, and without the libEGL that they
// need. The variables that make up for this stay set only if they help.
std::optional<Search> search_with_nvidia_manifests(const Kit& kit, Deadline deadline, std::string& errors) {
  std::map<std::string, std::optional<std::string>> before;
  const auto set = [&](const char* variable, const std::string& value) {
    before.try_emplace(variable, os::variable(variable));
    os::set_variable(variable, value);
  };
  const std::filesystem::path egl = kit.program.parent_path().parent_path() / "lib/hunch/egl";
  const std::string folders = os::variable("LD_LIBRARY_PATH").value_or("");
  const bool has_egl = exists(egl);
  if (has_egl) set("LD_LIBRARY_PATH", folders + (folders.empty() ? "" : ":") + egl.string());
  const auto write = [&](const char* variable, const char* library) {
    const std::filesystem::path file = kit.scratch / fmt::format("{}.json", variable);
    const Json driver = {{"library_path", library}, {"api_version", "1.3.0"}};
    std::ofstream(file) << Json{{"file_format_version", "1.0.0"}, {"ICD", driver}};
    set(variable, file);
  };
  write("__EGL_VENDOR_LIBRARY_FILENAMES", "libEGL_nvidia.so.0");
  for (const char* library : {"libGLX_nvidia.so.0", "libEGL_nvidia.so.0"}) {
    for (const char* variable : {"VK_DRIVER_FILES", "VK_ICD_FILENAMES"}) write(variable, library);  // new and old name
    Search found = search(kit, deadline);
    found.text += fmt::format("The kit wrote a manifest for {}, which hunch alone would not find\n", library);
    if (has_egl) found.text += "It also offered its own libEGL.so.1\n";
    if (pick(found.devices, kit.options.device)) return found;
    errors += found.errors;
  }
  for (const auto& [variable, value] : before) os::set_variable(variable.c_str(), value);
  return std::nullopt;
}

std::string why_no_gpu() {
  glob_t found{};
  for (const char* pattern : {"/dev/dri/renderD*", "/dev/nvidiactl", "/dev/dxg"})
    glob(pattern, found.gl_pathc > 0 ? GLOB_APPEND : 0, nullptr, &found);
  const std::vector<std::string> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (files.empty())
    return "there is no /dev/dri/renderD*, /dev/nvidiactl or /dev/dxg, so the kernel has no driver for one, or this "
           "container was not given it";
  if (std::ranges::none_of(files, [](const std::string& file) { return access(file.c_str(), R_OK | W_OK) == 0; }))
    return fmt::format("this user may not open {}; join the group that owns it", files.front());
  if (std::ranges::count(files, "/dev/nvidiactl") > 0)
    return "NVIDIA's Vulkan driver is missing or does not start. It needs libEGL.so.1 (libegl1), and in a container "
           "NVIDIA_DRIVER_CAPABILITIES=all";
  return fmt::format("no Vulkan 1.2 driver takes {}; Mesa's are in mesa-vulkan-drivers", files.front());
}

}  // namespace

Outcome find_device(Kit& kit, Deadline deadline) {
  const std::string& name = kit.options.device;
  const std::optional<std::string> debugging = os::variable("VK_LOADER_DEBUG");
  os::set_variable("VK_LOADER_DEBUG", "error,warn");
  Search found = search(kit, deadline);
  // An integrated GPU must not hide a card whose driver does not start.
  const auto may_miss_card = [&] { return !best_device(found.devices) && access("/dev/nvidiactl", F_OK) == 0; };
  // A name that was found is kept, since other drivers would give it to another device.
  if (!pick(found.devices, name) || (name.empty() && may_miss_card())) {
    if (std::optional<Search> other = search_with_nvidia_manifests(kit, deadline, found.errors)) found = *other;
  }
  os::set_variable("VK_LOADER_DEBUG", debugging);
  kit.device = pick(found.devices, name);
  kit.report.quote(describe_machine() + found.text, 60);
  kit.ggml_folder = found.ggml_folder;
  if (!kit.device || may_miss_card()) {
    kit.report.add("The Vulkan loader's complaints, also about any NVIDIA libraries that the kit tried by name:");
    kit.report.quote(found.errors, 40);
  }
  if (kit.device) {
    const std::string chosen = kit.report.anonymous(kit.device->name + ", " + kit.device->description);
    return {chosen + (may_miss_card() ? ". There is a /dev/nvidiactl, but no discrete GPU was found" : ""), true};
  }
  return {name.empty() ? "No GPU: " + why_no_gpu() : "There is no device " + name};
}

}  // namespace hunch::kit
