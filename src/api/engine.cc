#include "hunch/engine.h"

#include "engine/scheduler.h"
#include "hunch/draft_choice.h"
#include "runtime/model_parts.h"
#include "runtime/placement.h"
#include "runtime/scheduler_options.h"
#include "runtime/speculator_choice.h"
#include "runtime/token_table.h"
#include "runtime/tuning_files.h"

namespace hunch {
namespace {

Scheduler make_scheduler(const Model& model, const EngineOptions& options, ModelPlacement& placement,
                         TuningFiles& learned) {
  Limits limits = limits_for(model, options, placement.plan());
  // First, so that a wrong option is reported before the weights load.
  Speculator speculator = make_speculator(model, options, placement.backend());
  learned.load(speculator);
  LanguageModel target = placement.load(neural_drafter_for(model, options)->taps());
  limits.context = std::min(limits.context, placement.max_context());
  return {std::move(target), token_table_of(model), std::move(speculator), limits, archive_options(model, options)};
}

}  // namespace

struct Engine::Impl {
  Impl(const Model& source, const EngineOptions& options)
      : model(source),
        placement(model, options, *neural_drafter_for(model, options), ModelPlacement::Scope::with_stages),
        learned(model, options, placement.device(), placement.plan()),
        scheduler(make_scheduler(model, options, placement, learned)),
        download(!options.draft_model && neural_drafter_for(model, options)->name() == "model" ? options.draft_download
                                                                                               : nullptr),
        missing_drafter(options.missing_drafter),
        slots(options.slots) {}

  // Between two steps, so that no request's time budget is charged for the loading.
  void take_downloaded_drafter() {
    if (!download || !download->has_ended()) return;
    const std::shared_ptr<DraftDownload> ended = std::move(download);
    missing_drafter = ended->trouble();
    try {
      if (const std::optional<Model> draft = ended->model())
        scheduler.speculator().replace_neural(
            neural_drafter_for(model, {.draft_model = draft})->load(placement.backend()));
    } catch (const std::exception& error) {
      missing_drafter = error.what();
    }
  }

  Model model;
  ModelPlacement placement;
  TuningFiles learned;
  Scheduler scheduler;
  std::shared_ptr<DraftDownload> download;  // while the draft model is awaited
  std::string missing_drafter;
  int slots;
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
  status.slots = impl_->slots;
  if (const std::optional<Device> device = impl_->placement.device()) status.device = device->name;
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
