// A module to take the place of hunch-ggml.so. It shows ggml's CPU device as a GPU, so that "auto" considers it.
// $FAKE_GPU may give it a fault: "idle" hands its input back, and "crash" ends the process.
// $FAKE_GPU_SECOND adds a sound one with so many GiB.

#include <dlfcn.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "backends/versioned_type.h"

namespace hunch::test {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

class IdleStage final : public LocalStage {
 public:
  explicit IdleStage(const Graph& graph) : LocalStage(graph) {}
  CacheUse cache_use(Selection /*sequences*/) const override { return {}; }

 private:
  Values run(std::span<const Placement> /*rows*/, Values input) override { return input; }
  void promote(SequenceId /*sequence*/, std::span<const int> /*slots*/, int /*position*/) override {}
  void assign(SequenceId /*from*/, SequenceId /*to*/, int /*length*/) override {}
  void forget(SequenceId /*sequence*/) override {}
};

class IdleBackend final : public LocalBackend {
 public:
  std::unique_ptr<LocalStage> compile_local(const Graph& graph) override { return std::make_unique<IdleStage>(graph); }
};

// A trial compiles the graph that it times first. That one takes no time here, so that no verdict depends on the load
// of the machine. The graphs whose results it checks are really computed.
class QuickInTrial final : public LocalBackend {
 public:
  explicit QuickInTrial(std::unique_ptr<LocalBackend> real) : real_(std::move(real)) {}

  std::unique_ptr<LocalStage> compile_local(const Graph& graph) override {
    if (std::exchange(is_first_, false)) return std::make_unique<IdleStage>(graph);
    return real_->compile_local(graph);
  }

 private:
  std::unique_ptr<LocalBackend> real_;
  bool is_first_ = true;
};

class FakeGpuType final : public VersionedBackendType {
 public:
  explicit FakeGpuType(const BackendType& real) : real_(real) {}

  std::string library_version() const override { return variable("FAKE_GPU_VERSION"); }
  std::vector<Device> devices() const override {
    constexpr uint64_t kBytes = uint64_t{8} << 30;
    std::vector<Device> all = {{"Fake0", "a stand-in", Device::Kind::gpu, kBytes, kBytes}};
    if (const std::string second = variable("FAKE_GPU_SECOND"); !second.empty()) {
      const uint64_t bytes = std::stoull(second) << 30;
      all.push_back({"Fake1", "a stand-in", Device::Kind::gpu, bytes, bytes});
    }
    return all;
  }

  std::unique_ptr<LocalBackend> open(const BackendSetup& setup) const override {
    const std::string fault = setup.name == "Fake1" ? "" : variable("FAKE_GPU");
    if (fault == "crash") std::raise(SIGKILL);
    if (fault == "idle") return std::make_unique<IdleBackend>();
    BackendSetup renamed = setup;
    renamed.name = "ggml-cpu";
    if (setup.log) return real_.open(renamed);  // which a trial's back end lacks
    return std::make_unique<QuickInTrial>(real_.open(renamed));
  }

  std::string_view missing_op(const Graph& graph) const override { return real_.missing_op(graph); }
  uint64_t weight_bytes(const gguf::Tensor& tensor, const BackendSetup& setup) const override {
    return real_.weight_bytes(tensor, setup);
  }
  CacheUse empty_cache(const Graph& graph, const BackendSetup& setup) const override {
    return real_.empty_cache(graph, setup);
  }

 private:
  const BackendType& real_;
};

}  // namespace
}  // namespace hunch::test

extern "C" const void* hunch_ggml_module(const char* version) {
  void* library = dlopen(HUNCH_GGML_MODULE, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  const auto entry = reinterpret_cast<const void* (*)(const char*)>(dlsym(library, "hunch_ggml_module"));
  static const hunch::test::FakeGpuType type(*static_cast<const hunch::BackendType*>(entry(version)));
  return static_cast<const hunch::BackendType*>(&type);
}
