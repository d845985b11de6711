#include "hunch/engine.h"

#include "engine/scheduler.h"
#include "runtime/drafter_changer.h"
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
        drafters(model, options, placement, learned, scheduler),
        slots(options.slots) {}

  // A drafter that nobody has asked for must not keep the model from running. Whether it was the cause shows by trying
  // without it, and the search then goes on to the next.
  static std::unique_ptr<Impl> load(const Model& model, const EngineOptions& options) {
    try {
      return std::make_unique<Impl>(model, options);
    } catch (const Error& error) {
      DrafterSearch::Parts* search = options.drafter_search ? &options.drafter_search->parts() : nullptr;
      const OpenedFile file = OpenedFile::drafter_in(options);
      const bool may_be_cause =
          search != nullptr && error.kind() != ErrorKind::network &&
          (file.reader() != nullptr ? search->has_opened(file) : options.drafter_reserve.bytes > 0);
      if (!may_be_cause) throw;
      EngineOptions without = OpenedFile().as_drafter_in(options);
      without.drafter_reserve = {.awaits_model = wants(options, "model")};
      std::unique_ptr<Impl> impl;
      try {
        impl = std::make_unique<Impl>(model, without);
      } catch (const Error& second) {
        if (second.kind() != ErrorKind::invalid_argument) throw;
        throw Error(error);  // the options ask for that drafter, or are wrong anyway
      }
      if (const auto chosen = file.reader() != nullptr ? search->find(file) : std::nullopt)
        search->refuse(chosen->name, error.what());
      return impl;
    }
  }

  Model model;
  ModelPlacement placement;
  TuningFiles learned;
  Scheduler scheduler;
  DrafterChanger drafters;
  int slots;
};

Engine::Engine(const Model& model, const EngineOptions& options) : impl_(Impl::load(model, options)) {}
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
  if (impl_->scheduler.is_idle()) impl_->drafters.update();  // a program may step only while it has requests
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
  impl_->drafters.update();
  const bool goes_on = impl_->scheduler.step();
  impl_->drafters.report_acceptance();
  return goes_on;
}

std::optional<Reply> Engine::take_reply(RequestId id) {
  std::optional<Reply> reply = impl_->scheduler.take_reply(id);
  if (reply) impl_->drafters.observe(*reply);
  return reply;
}

void Engine::cancel(RequestId id) { impl_->scheduler.cancel(id); }
int Engine::context() const { return impl_->scheduler.context(); }
void Engine::share_memory(uint64_t cache_bytes, bool is_held) { impl_->drafters.share_memory(cache_bytes, is_held); }

void Engine::save() {
  impl_->scheduler.save();
  impl_->drafters.save();
  impl_->learned.save(impl_->scheduler.speculator());
}

std::map<std::string, std::vector<Statistic>> Engine::drafter_statistics() const {
  std::map<std::string, std::vector<Statistic>> statistics;
  for (const auto& drafter : impl_->scheduler.speculator().drafters())
    statistics.emplace(drafter->name(), drafter->statistics());
  return statistics;
}

}  // namespace hunch
