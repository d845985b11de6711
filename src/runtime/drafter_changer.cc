#include "runtime/drafter_changer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace hunch {

DrafterChanger::DrafterChanger(Model target, EngineOptions options, ModelPlacement& placement, TuningFiles& learned,
                               Scheduler& scheduler)
    : target_(std::move(target)),
      options_(std::move(options)),
      placement_(placement),
      learned_(learned),
      scheduler_(scheduler),
      planned_cache_bytes_(scheduler.cache_bytes()) {
  if (!options_.drafter_search || !options_.drafter_search->parts().is_for(target_)) return;
  const OpenedFile file = OpenedFile::drafter_in(options_);
  const std::optional<Offer> present = options_.drafter_search->parts().find(file);
  if (!present && file.reader() != nullptr) return;  // the caller has put in another since
  search_ = &options_.drafter_search->parts();
  planned_ = needs_with(*neural_drafter_for(target_, options_));
  options_.drafter_reserve = {};
  const std::unique_ptr<NeuralDrafter> drafter = neural_drafter_for(target_, options_);
  loaded_weights_ = needs_with(*drafter).weights;
  taps_ = drafter->taps();
  if (!present || drafter->name().empty()) return;
  in_use_ = present->name;
  scheduler_.speculator().watch_neural(present->watch);
  reported_ = scheduler_.speculator().doubt();
}

MemoryNeeds DrafterChanger::needs_with(const NeuralDrafter& drafter) const {
  return BackendChoice(options_).memory_with_images(target_, drafter, scheduler_.context());
}

// The context has been promised to clients, so it does not shrink for a drafter.
void DrafterChanger::expect_room(const MemoryNeeds& needs, const NeuralDrafter& drafter) const {
  const std::optional<DevicePlan>& plan = placement_.plan();
  const bool is_on_device = plan && plan->backend.type->missing_op(drafter.layers()).empty();
  bool fits = true;
  if (const uint64_t excess = needs.total() - std::min(needs.total(), planned_.total()); excess > 0) {
    fits = (plan ? plan->beside(needs) : needs).total() <= options_.memory_budget.value_or(UINT64_MAX);
    if (is_on_device) fits &= plan->cache_share * static_cast<double>(planned_.cache) + excess <= plan->cache_room;
  }
  if (!fits) fail(ErrorKind::io, "this engine's context leaves no memory for it; the next start makes room");
  const bool is_in_ram = !is_on_device || !plan->has_own_memory();
  if (options_.checks_memory && is_in_ram && needs.weights > loaded_weights_ &&
      needs.weights - loaded_weights_ > os::available_memory().value_or(UINT64_MAX)) {
    fail(ErrorKind::io, "{}", kNoMemoryForDrafter);
  }
}

// The next request may well continue the latest, and would then prefill all of its text again. A short one costs a
// moment. For a long one, the drafter waits until going without it has cost about as much: a token is decoded in the
// time of ten that are prefilled, and drafting saves about half of that.
bool DrafterChanger::can_drop_caches() const {
  constexpr int kShortText = 1024;
  constexpr int kPrefilledForEachDecoded = 5;
  return scheduler_.is_idle() && scheduler_.latest_prefix() <= kShortText + kPrefilledForEachDecoded * tokens_waited_;
}

void DrafterChanger::report_acceptance() {
  if (const Doubt doubt = scheduler_.speculator().doubt(); in_use_ && std::exchange(reported_, doubt) != doubt)
    search_->report(*in_use_, doubt);
}

void DrafterChanger::update() {
  if (search_ == nullptr) return;
  const std::optional<Offer> offer = is_held_ ? std::nullopt : search_->offer(in_use_);
  is_waiting_ = offer && (offer->drafter.taps.empty() ? !scheduler_.speculator().has_neural() && !scheduler_.is_idle()
                                                      : !can_drop_caches());
  if (!offer || is_waiting_) return;
  try {
    take(*offer);
    search_->announce_use(offer->name);
  } catch (const Error& error) {
    search_->refuse(offer->name, error.what());
  } catch (const std::bad_alloc&) {
    search_->refuse(offer->name, kNoMemoryForDrafter);
  }
}

void DrafterChanger::take(const Offer& offer) {
  const EngineOptions options = offer.drafter.file.as_drafter_in(options_);
  const std::unique_ptr<NeuralDrafter> drafter = neural_drafter_for(target_, options);
  const MemoryNeeds needs = needs_with(*drafter);
  expect_room(needs, *drafter);

  Speculator& speculator = scheduler_.speculator();
  learned_.save_tuning(speculator);
  scheduler_.replace_drafter(nullptr);  // so that the two never take memory together
  in_use_.reset();
  loaded_weights_ = needs_with({}).weights;
  std::unique_ptr<DrafterWithWeights> loaded = drafter->load(placement_.backend_for(*drafter));
  // A drafter that reads taps needs those of the cached text too. Any other ignores them, so they may go on for a
  // while.
  if (const Taps& taps = offer.drafter.taps; !taps.empty() || (!taps_.empty() && can_drop_caches())) {
    scheduler_.drop_caches(taps != taps_ ? placement_.change_taps(taps) : nullptr);
    taps_ = taps;
  }
  scheduler_.replace_drafter(std::move(loaded));
  learned_.change_drafter(drafter->fingerprint(), speculator);
  speculator.watch_neural(offer.watch);

  options_ = options;
  in_use_ = offer.name;
  reported_ = speculator.doubt();
  tokens_waited_ = 0;
  loaded_weights_ = needs.weights;
  const uint64_t fixed = needs.weights + needs.working;
  excess_bytes_ = fixed - std::min(fixed, planned_.weights + planned_.working);
  share_memory(shared_cache_bytes_, is_held_);
}

void DrafterChanger::observe(Reply& reply) {
  if (search_ == nullptr) return;
  if (is_waiting_) tokens_waited_ += reply.timings.predicted_n;
  if (!in_use_ && !search_->is_named()) reply.timings.missing_drafter = search_->trouble();
  search_->save(/*at_all=*/false);
}

void DrafterChanger::save() {
  if (search_ != nullptr) search_->save(/*at_all=*/true);
}

void DrafterChanger::share_memory(uint64_t cache_bytes, bool is_held) {
  shared_cache_bytes_ = cache_bytes;
  is_held_ = is_held;
  const uint64_t allowed = std::min(cache_bytes, planned_cache_bytes_);
  scheduler_.share_memory(allowed - std::min(allowed, excess_bytes_), is_held);
}

}  // namespace hunch
