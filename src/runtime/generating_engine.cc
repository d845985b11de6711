// An Engine for a model that generates.

#include "engine/scheduler.h"
#include "runtime/drafter_changer.h"
#include "runtime/engine_impl.h"
#include "runtime/image_source.h"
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
  if (options.expert_cache_bytes && options.memory_budget)
    limits.lend = [&backend = placement.backend()](size_t bytes) { backend.lend_memory(bytes); };
  const std::unique_ptr<NeuralDrafter> neural = neural_drafter_for(model, options);
  // First, so that a wrong option is reported before the weights load.
  Speculator speculator = make_speculator(model, options, placement.backend_for(*neural));
  learned.load(speculator);
  LanguageModel target = placement.load(neural->taps());
  limits.context = std::min(limits.context, placement.max_context());
  return {std::move(target),
          token_table_of(model),
          std::move(speculator),
          limits,
          archive_options(model, options),
          image_source_of(model, options, placement)};
}

class GeneratingEngine final : public Engine::Impl {
 public:
  GeneratingEngine(Model model, const FittedOptions& fitted)
      : model_(std::move(model)),
        placement_(model_, fitted, *neural_drafter_for(model_, fitted.options), ModelPlacement::Scope::with_stages),
        learned_(model_, fitted.options, placement_.device(), placement_.plan()),
        scheduler_(make_scheduler(model_, fitted.options, placement_, learned_)),
        drafters_(model_, fitted.options, placement_, learned_, scheduler_),
        slots_(fitted.options.slots) {}

  RequestId submit(Request request) override {
    expect_prompt(request);
    suppress_tokens(model_, request.sampling);
    if (scheduler_.is_idle()) drafters_.update();  // a program may step only while it has requests
    return scheduler_.submit(std::move(request));
  }

  void check(const Request& request) const override {
    expect_prompt(request);
    scheduler_.check(request);
  }

  bool step() override {
    drafters_.update();
    const bool goes_on = scheduler_.step();
    drafters_.report_acceptance();
    return goes_on;
  }

  std::optional<Reply> take_reply(RequestId id) override {
    std::optional<Reply> reply = scheduler_.take_reply(id);
    if (reply) drafters_.observe(*reply);
    return reply;
  }

  void cancel(RequestId id) override { scheduler_.cancel(id); }
  void share_memory(uint64_t cache_bytes, bool is_held) override { drafters_.share_memory(cache_bytes, is_held); }
  int context() const override { return scheduler_.context(); }

  EngineStatus status() const override {
    EngineStatus status = scheduler_.status();
    status.slots = slots_;
    if (const std::optional<Device> device = placement_.device()) status.device = device->name;
    return status;
  }

  std::map<std::string, std::vector<Statistic>> drafter_statistics() const override {
    std::map<std::string, std::vector<Statistic>> statistics;
    for (const auto& drafter : scheduler_.speculator().drafters())
      statistics.emplace(drafter->name(), drafter->statistics());
    return statistics;
  }

  void save() override {
    scheduler_.save();
    drafters_.save();
    learned_.save(scheduler_.speculator());
  }

 private:
  void expect_prompt(const Request& request) const {
    if (!request.passages.empty()) model_.expect(Purpose::embedding);
  }

  Model model_;
  ModelPlacement placement_;
  TuningFiles learned_;
  Scheduler scheduler_;
  DrafterChanger drafters_;
  int slots_;
};

std::unique_ptr<GeneratingEngine> open_fitted(const Model& model, const EngineOptions& options) {
  return std::make_unique<GeneratingEngine>(model, FittedOptions(model, options, *neural_drafter_for(model, options)));
}

}  // namespace

// A drafter that nobody has asked for must not keep the model from running. Whether it was the cause shows by trying
// without it, and the search then goes on to the next.
std::unique_ptr<Engine::Impl> open_generating_engine(const Model& model, const EngineOptions& options) {
  if (options.draft_model) options.draft_model->expect(Purpose::generation);
  try {
    return open_fitted(model, options);
  } catch (const Error& error) {
    DrafterSearch::Parts* search = options.drafter_search ? &options.drafter_search->parts() : nullptr;
    const OpenedFile file = OpenedFile::drafter_in(options);
    const bool may_be_cause = search != nullptr && error.kind() != ErrorKind::network &&
                              (file.reader() != nullptr ? search->has_opened(file) : options.drafter_reserve.bytes > 0);
    if (!may_be_cause) throw;
    EngineOptions without = OpenedFile().as_drafter_in(options);
    without.drafter_reserve = {.awaits_model = wants(options, "model")};
    std::unique_ptr<GeneratingEngine> impl;
    try {
      impl = open_fitted(model, without);
    } catch (const Error& second) {
      if (second.kind() != ErrorKind::invalid_argument) throw;
      throw Error(error);  // the options ask for that drafter, or are wrong anyway
    }
    if (const auto chosen = file.reader() != nullptr ? search->find(file) : std::nullopt)
      search->refuse(chosen->name, error.what());
    return impl;
  }
}

}  // namespace hunch
