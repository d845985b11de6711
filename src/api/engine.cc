#include "hunch/engine.h"

#include "distributed/ring/grpc_network.h"
#include "distributed/ring/ring.h"
#include "distributed/ring/wire_limits.h"
#include "engine/scheduler.h"
#include "hunch/draft_choice.h"
#include "runtime/archive_choice.h"
#include "runtime/hardware.h"
#include "runtime/learned_files.h"
#include "runtime/limits_choice.h"
#include "runtime/model_layers.h"
#include "runtime/model_parts.h"
#include "runtime/speculator_choice.h"
#include "runtime/token_table.h"

namespace hunch {
namespace {

// What the model runs on: this machine alone, or a ring that begins here.
class Machines {
 public:
  Machines(const Model& model, const EngineOptions& options) {
    if (!has_stages(options)) {
      alone_.emplace(model, options, *neural_drafter_for(model, options));
      return;
    }
    own_layers_ = std::make_unique<ModelLayers>(model, options);
    network_ = ring::make_grpc_network(ring::max_transported_bytes(own_layers_->facts().width));
  }

  Backend& backend() { return alone_ ? alone_->backend() : own_layers_->backend(); }
  std::optional<DevicePlan> plan() const { return alone_ ? alone_->plan() : std::nullopt; }
  std::optional<Device> device() const {
    if (own_layers_) return own_layers_->device();
    const std::optional<DevicePlan> own = plan();
    return own ? std::optional(own->device) : std::nullopt;
  }

  // Lowers the limits to what a ring has room for.
  LanguageModel load(const Model& model, const EngineOptions& options, Limits& limits) {
    const Architecture& architecture = *model.parts().architecture;
    if (alone_) return alone_->load(neural_drafter_for(model, options)->taps());
    std::unique_ptr<ring::Ring> ring = ring::form_ring(*own_layers_, *network_, options.stages, limits.context);
    limits.context = ring->context();
    return architecture.with_head(std::move(ring), backend());
  }

 private:
  std::optional<Hardware> alone_;
  std::unique_ptr<ModelLayers> own_layers_;
  std::unique_ptr<ring::Network> network_;
};

Scheduler make_scheduler(const Model& model, const EngineOptions& options, Machines& machines, LearnedFiles& learned) {
  Limits limits = limits_for(model, options, machines.plan());
  // First, so that a wrong option is reported before the weights load.
  Speculator speculator = make_speculator(model, options, machines.backend());
  learned.load(speculator);
  LanguageModel target = machines.load(model, options, limits);
  return {std::move(target), token_table_of(model), std::move(speculator), limits, archive_options(model, options)};
}

}  // namespace

struct Engine::Impl {
  Impl(const Model& source, const EngineOptions& options)
      : model(source),
        machines(model, options),
        learned(model, options, machines.device(), machines.plan()),
        scheduler(make_scheduler(model, options, machines, learned)),
        download(!options.draft_model && neural_drafter_for(model, options)->name() == "model" ? options.draft_download
                                                                                               : nullptr),
        missing_drafter(options.missing_drafter) {}

  // Between two steps, so that no request's time budget is charged for the loading.
  void take_downloaded_drafter() {
    if (!download || !download->has_ended()) return;
    const std::shared_ptr<DraftDownload> ended = std::move(download);
    missing_drafter = ended->trouble();
    try {
      if (const std::optional<Model> draft = ended->model())
        scheduler.speculator().replace_neural(
            neural_drafter_for(model, {.draft_model = draft})->load(machines.backend()));
    } catch (const std::exception& error) {
      missing_drafter = error.what();
    }
  }

  Model model;
  Machines machines;
  LearnedFiles learned;
  Scheduler scheduler;
  std::shared_ptr<DraftDownload> download;  // while the draft model is awaited
  std::string missing_drafter;
};

Engine::Engine(const Model& model, const EngineOptions& options) : impl_(std::make_unique<Impl>(model, options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Reply Engine::generate(Request request) {
  const RequestId id = submit(std::move(request));
  while (true) {
    if (std::optional<Reply> reply = take_reply(id)) return std::move(*reply);
    step();
  }
}

RequestId Engine::submit(Request request) {
  suppress_tokens(impl_->model, request.sampling);
  return impl_->scheduler.submit(std::move(request));
}

void Engine::check(const Request& request) const {
  Generation::check(request, impl_->model.parts().tokenizer.size(), context());
}

EngineStatus Engine::status() const {
  EngineStatus status = impl_->scheduler.status();
  if (const std::optional<Device> device = impl_->machines.device()) status.device = device->name;
  return status;
}

bool Engine::step() {
  impl_->take_downloaded_drafter();
  return impl_->scheduler.step();
}

std::optional<Reply> Engine::take_reply(RequestId id) {
  std::optional<Reply> reply = impl_->scheduler.take_reply(id);
  if (reply) reply->timings.missing_drafter = impl_->download ? impl_->download->trouble() : impl_->missing_drafter;
  return reply;
}

void Engine::cancel(RequestId id) { impl_->scheduler.cancel(id); }
int Engine::context() const { return impl_->scheduler.context(); }
void Engine::share_memory(uint64_t cache_bytes, bool is_held) { impl_->scheduler.share_memory(cache_bytes, is_held); }

void Engine::save() {
  impl_->scheduler.save();
  impl_->learned.save(impl_->scheduler.speculator());
}

std::map<std::string, std::vector<Statistic>> Engine::drafter_statistics() const {
  std::map<std::string, std::vector<Statistic>> statistics;
  for (const auto& drafter : impl_->scheduler.speculator().drafters())
    statistics.emplace(drafter->name(), drafter->statistics());
  return statistics;
}

}  // namespace hunch
