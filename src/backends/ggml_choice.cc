#include "hunch/ggml_choice.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "backends/packaged_ggml.h"
#include "backends/versioned_type.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/os/affinity.h"

namespace hunch {
namespace {

std::filesystem::path& named_ggml_prefix() {
  static std::filesystem::path prefix;
  return prefix;
}

struct GgmlChoice {
  const BackendType* type = nullptr;
  std::optional<Error> error;  // why there is no type
  std::vector<std::string> description;
  std::vector<std::string> faults;  // those of its lines that tell of a broken or refused ggml
  bool is_packaged = false;
};

// The best that a ggml has, from worst to best. "auto" takes only a discrete GPU.
enum class Offer { nothing, cpu, integrated_gpu, discrete_gpu };

Offer offer_of(const BackendType& type) {
  const std::vector<Device> devices = type.devices();
  if (best_device(devices)) return Offer::discrete_gpu;
  const auto is_cpu = [](const Device& device) { return device.kind == Device::Kind::cpu; };
  return std::ranges::all_of(devices, is_cpu) ? Offer::cpu : Offer::integrated_gpu;
}

PackagedGgml::Opened open_built_module() {
  return {static_cast<const BackendType*>(load_module("ggml")), "through hunch-ggml.so"};
}

// A module that the user built wins, unless the package offers a better device.
PackagedGgml::Opened open_best_ggml(const PackagedGgml& packaged, const PackagedGgml::PassOver& pass_over) {
  PackagedGgml::Opened built;
  Offer offer = Offer::nothing;
  try {
    built = open_built_module();
    if (built.type != nullptr) offer = offer_of(*built.type);
  } catch (const Error& error) {
    pass_over("hunch-ggml.so", error.what());
  }
  if (offer == Offer::discrete_gpu) return built;
  try {
    PackagedGgml::Opened other = packaged.open(named_ggml_prefix(), pass_over);
    if (offer_of(*other.type) <= offer) return built;
    if (offer != Offer::nothing)
      pass_over("hunch-ggml.so", offer == Offer::cpu ? PackagedGgml::kFindsNoGpu : "it finds no discrete GPU");
    return other;
  } catch (const Error& error) {
    if (offer == Offer::nothing) throw;
    pass_over("the ggml that comes with hunch", error.what());
    return built;
  }
}

// Null if there is none. One that does not load may be another installation's, and must not hide a built module.
const PackagedGgml* open_packaged_module(const PackagedGgml::PassOver& pass_over) {
  try {
    return static_cast<const PackagedGgml*>(load_module("gpu"));
  } catch (const Error& error) {
    if (!find_module("ggml")) throw;
    pass_over("hunch-gpu.so", error.what());
    return nullptr;
  }
}

GgmlChoice choose_ggml() {
  const os::AffinityGuard affinity;  // ggml loads libgomp
  GgmlChoice choice;
  const auto pass_over = [&](std::string_view which, std::string_view why) {
    choice.description.push_back(fmt::format("Passing over {}, since {}", which, why));
    if (why != PackagedGgml::kFindsNoGpu) choice.faults.push_back(choice.description.back());
  };
  try {
    const PackagedGgml* packaged = open_packaged_module(pass_over);
    choice.is_packaged = packaged != nullptr;
    const auto [type, origin] = packaged != nullptr ? open_best_ggml(*packaged, pass_over) : open_built_module();
    if (type == nullptr)
      fail(ErrorKind::unsupported, "this hunch was built without ggml; docs/gpu.md says how to add it");
    choice.type = type;
    if (const auto* versioned = dynamic_cast<const VersionedBackendType*>(type))
      choice.description.push_back(fmt::format("Using ggml {}, {}", versioned->library_version(), origin));
  } catch (const Error& error) {
    choice.error = error;
  }
  return choice;
}

const GgmlChoice& ggml_choice() {
  static const GgmlChoice choice = choose_ggml();
  return choice;
}

}  // namespace

void prefer_ggml_in(const std::filesystem::path& prefix) {
  std::error_code ignored;
  named_ggml_prefix() = absolute(prefix, ignored);
}

std::vector<std::string> describe_ggml_choice() { return ggml_choice().description; }

bool may_find_gpu() {
  if (find_module("ggml")) return true;
  try {
    const auto* packaged = static_cast<const PackagedGgml*>(load_module("gpu"));
    return packaged == nullptr || packaged->may_find_gpu(named_ggml_prefix());
  } catch (const Error&) {
    return true;  // so that the search reports it
  }
}

void log_ggml_choice(const std::function<void(std::string_view)>& log, bool uses_device) {
  if (!log) return;
  const GgmlChoice& choice = ggml_choice();
  const bool tells_all = choice.is_packaged && (uses_device || !named_ggml_prefix().empty());
  static std::mutex mutex;
  static std::set<std::string> logged;
  const std::lock_guard lock(mutex);
  for (const std::string& line : tells_all ? choice.description : choice.faults) {
    if (logged.insert(line).second) log(line);
  }
}

std::string ggml_faults() {
  std::string text;
  for (const std::string& fault : ggml_choice().faults) text += ". " + fault;
  return text;
}

const BackendType& ggml_backend_type() {
  const GgmlChoice& choice = ggml_choice();
  if (choice.error) throw Error(*choice.error);
  return *choice.type;
}

}  // namespace hunch
