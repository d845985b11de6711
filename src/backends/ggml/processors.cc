#include "backends/ggml/processors.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "base/error.h"
#include "base/os/affinity.h"

namespace hunch::ggml {
namespace {

thread_local bool has_complained = false;

// Some failures show only here, and ggml may abort right after one.
void hear(ggml_log_level level, const char* text, void* /*data*/) {
  if (level != GGML_LOG_LEVEL_ERROR) return;
  has_complained = true;
  std::fputs(text, stderr);
}

void start_ggml() {
  // ggml changes its structs and signatures under one soname, so an upgrade in place still links.
  if (std::string_view(ggml_version()) != HUNCH_GGML_VERSION) {
    fail(ErrorKind::io, "the ggml module was built for ggml {}, and this process has loaded {}", HUNCH_GGML_VERSION,
         ggml_version());
  }
  static std::once_flag once;
  std::call_once(once, [] {
    ggml_log_set(hear, nullptr);
#ifdef HUNCH_GGML_BACKENDS
    const os::AffinityGuard affinity;
    ggml_backend_load_all_from_path(HUNCH_GGML_BACKENDS);
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
#endif
  });
}

std::optional<Device::Kind> kind_of(ggml_backend_dev_t device) {
  const auto type = ggml_backend_dev_type(device);
  if (type == GGML_BACKEND_DEVICE_TYPE_CPU) return Device::Kind::cpu;
  if (type != GGML_BACKEND_DEVICE_TYPE_GPU && type != GGML_BACKEND_DEVICE_TYPE_IGPU) return std::nullopt;
  // ggml reports these as GPUs.
  const std::string_view description = ggml_backend_dev_description(device);
  for (const char* name : {"llvmpipe", "lavapipe", "SwiftShader", "Basic Render", "softpipe"}) {
    if (description.find(name) != std::string_view::npos) return Device::Kind::software;
  }
  return type == GGML_BACKEND_DEVICE_TYPE_GPU ? Device::Kind::gpu : Device::Kind::integrated_gpu;
}

// ggml's "CPU" would be taken for hunch's own back end.
std::string name_of(ggml_backend_dev_t device) {
  return kind_of(device) == Device::Kind::cpu ? "ggml-cpu" : ggml_backend_dev_name(device);
}

std::vector<ggml_backend_dev_t> usable_devices() {
  start_ggml();
  std::vector<ggml_backend_dev_t> devices;
  for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
    if (kind_of(ggml_backend_dev_get(index))) devices.push_back(ggml_backend_dev_get(index));
  }
  return devices;
}

ggml_backend_dev_t device_named(const std::string& name) {
  const std::vector<ggml_backend_dev_t> devices = usable_devices();
  const auto found = std::ranges::find(devices, name, name_of);
  if (found == devices.end()) fail(ErrorKind::not_found, "ggml has no device {}", name);
  return *found;
}

template <class Function>
Function extension(ggml_backend_dev_t device, const char* name) {
  return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

}  // namespace

std::vector<Device> find_devices() {
  std::vector<Device> devices;
  for (ggml_backend_dev_t device : usable_devices()) {
    size_t free = 0, total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    devices.push_back({name_of(device), ggml_backend_dev_description(device),
                       kind_of(device).value_or(Device::Kind::cpu), free, total});
  }
  return devices;
}

ggml_context_ptr new_context(size_t tensors) {
  const size_t bytes = tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
  return ggml_context_ptr(ggml_init({.mem_size = bytes, .mem_buffer = nullptr, .no_alloc = true}));
}

Processors::Processors(BackendSetup setup) : setup_(std::move(setup)), device_(device_named(setup_.name)) {
  std::vector devices = {device_};
  if (kind_of(device_) != Device::Kind::cpu) devices.push_back(device_named("ggml-cpu"));
  for (ggml_backend_dev_t device : devices) {
    ggml_backend_t backend = backends_.emplace_back(ggml_backend_dev_init(device, nullptr)).get();
    if (backend == nullptr) fail(ErrorKind::io, "the device {} does not start", name_of(device));
    if (const auto set_threads = extension<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads"))
      set_threads(backend, setup_.threads);
  }
}

std::vector<ggml_backend_buffer_type_t> Processors::repacking_memories() const {
  std::vector<ggml_backend_buffer_type_t> memories;
  const auto list = extension<ggml_backend_dev_get_extra_bufts_t>(device_, "ggml_backend_dev_get_extra_bufts");
  for (auto* next = is_cpu() && list != nullptr ? list(device_) : nullptr; next != nullptr && *next != nullptr; ++next)
    memories.push_back(*next);
  return memories;
}

void Processors::fail_for_memory(std::string_view where, std::string_view what) const {
  fail(ErrorKind::io,
       "{} has no memory left for {}; close other programs that use it, try a lower `device.layers`, `context` or "
       "`device.memory`, or set `device` to cpu",
       where, what);
}

ggml_backend_buffer_ptr Processors::allocate(ggml_context* context, ggml_backend_buffer_type_t memory,
                                             std::string_view what) const {
  const size_t bytes = ggml_backend_alloc_ctx_tensors_from_buft_size(context, memory);
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(context, memory));
  if (!buffer)
    fail_for_memory(memory == this->memory() ? setup_.name : "The machine",
                    fmt::format("{} MB of {}", bytes / 1'000'000, what));
  return buffer;
}

ggml_backend_sched_ptr Processors::schedule(ggml_cgraph* graph) {
  std::vector<ggml_backend_t> backends;
  std::vector<ggml_backend_buffer_type_t> memories;
  for (const ggml_backend_ptr& backend : backends_)
    memories.push_back(ggml_backend_get_default_buffer_type(backends.emplace_back(backend.get())));
  // Inputs start on the CPU, and pinned memory is copied faster.
  if (ggml_backend_buffer_type_t pinned = ggml_backend_dev_host_buffer_type(device_)) memories.back() = pinned;

  const int nodes = ggml_graph_n_nodes(graph);
  bool has_host_ops = false;
  for (int index = 0; index < nodes; ++index) {
    const ggml_tensor* node = ggml_graph_node(graph, index);
    has_host_ops |= node->op == GGML_OP_CUSTOM;
    if (node->op != GGML_OP_CUSTOM && !supports(node)) note_fallback(ggml_op_desc(node));
  }
  constexpr int kLeavesANode = 2;  // weights and inputs, on average
  ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(backends.data(), memories.data(),
                                                          static_cast<int>(backends.size()),
                                                          (1 + kLeavesANode) * nodes + 64, false, true));
  // Left to itself, ggml gives a host op's neighbours to its CPU device, whose threads then spin against hunch's.
  for (int index = 0; (setup_.is_tested || has_host_ops) && index < nodes; ++index) {
    ggml_tensor* node = ggml_graph_node(graph, index);
    if (node->op == GGML_OP_CUSTOM) {
      ggml_backend_sched_set_tensor_backend(scheduler.get(), node, backends.back());
    } else if (node->view_src == nullptr && supports(node)) {
      ggml_backend_sched_set_tensor_backend(scheduler.get(), node, backends.front());
    }
  }
  if (!ggml_backend_sched_alloc_graph(scheduler.get(), graph)) fail_for_memory(setup_.name, "the work of a pass");
  return scheduler;
}

size_t Processors::working_bytes(ggml_backend_sched* scheduler) const {
  return ggml_backend_sched_get_buffer_size(scheduler, backends_.front().get());
}

void Processors::compute(ggml_backend_sched* scheduler, ggml_cgraph* graph) const {
  has_complained = false;
  const ggml_status status = ggml_backend_sched_graph_compute(scheduler, graph);
  if (status == GGML_STATUS_ALLOC_FAILED) fail_for_memory(setup_.name, "the work of a pass");
  if (status != GGML_STATUS_SUCCESS || has_complained)
    fail(ErrorKind::io, "a pass on {} failed; ggml gives the cause on standard error", setup_.name);
}

void Processors::note_fallback(const std::string& what) {
  if (!is_cpu() && fallbacks_.insert(what).second && setup_.log)
    setup_.log(fmt::format("{} cannot run {} for this model, so the CPU does, which is slower", setup_.name, what));
}

}  // namespace hunch::ggml
