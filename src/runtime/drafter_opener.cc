#include "runtime/drafter_opener.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "hub/converted_cache.h"
#include "hub/files.h"
#include "hub/resolve.h"
#include "runtime/device_plan.h"
#include "runtime/expert_plan.h"
#include "runtime/model_parts.h"

namespace hunch {

DrafterOpener::DrafterOpener(Model target, EngineOptions options, const hub::Origin& origin, HubOptions hub,
                             std::function<void(std::string_view line)> on_notice)
    : target_(std::move(target)),
      options_(OpenedFile().as_drafter_in(std::move(options))),
      hub_(std::move(hub)),
      own_hub_cache_(origin.options().hub_cache),
      on_notice_(std::move(on_notice)) {
  options_.drafter_search.reset();
  options_.drafter_reserve = {};
  hub_.updates = false;
  hub_.retries = std::min(hub_.retries, 2);  // so that the first reply can say why there is none
}

uint64_t DrafterOpener::find_room() const {
  // A mixture does not use swap, so a drafter that counted on it would push experts out to the disk.
  const bool is_mixture = ExpertSizes(target_, BackendChoice(options_)).loaded > 0;
  const std::optional<uint64_t> free = is_mixture ? os::available_ram() : os::available_memory();
  const uint64_t available = std::min(options_.checks_memory ? free.value_or(UINT64_MAX) : UINT64_MAX,
                                      options_.memory_budget.value_or(UINT64_MAX));
  // Stages can take over the target's layers, but the drafter must not crowd out this machine's share.
  if (has_stages(options_)) return available / 2;

  const NeuralDrafter none;
  // A pass that waits for the disk gains little from drafts, so a drafter may displace only a few experts.
  if (const std::optional<uint64_t> experts =
          with_expert_cache(target_, without_log(options_), none).expert_cache_bytes)
    return *experts / 2;
  NeuralDrafter cache_alone;
  cache_alone.reserve.awaits_taps = true;
  const EngineOptions quiet = without_log(options_);
  const std::optional<DevicePlan> plan = plan_device(target_, none, quiet);
  const auto left_beside = [&](const NeuralDrafter& draft, int context) {
    const MemoryNeeds needs = BackendChoice(options_).memory_with_images(target_, draft, context);
    return available - std::min(available, (plan ? plan->beside(needs) : needs).total());
  };
  const int context = context_of(target_, options_);
  const bool keeps_context = options_.context > 0 && left_beside(none, context) > 0;
  const uint64_t room = std::max(left_beside(cache_alone, context),
                                 keeps_context ? 0 : left_beside(none, useful_context(target_, options_)) / 2);
  if (!plan) return room;

  // Drafters run on the device, and each layer that they push off it slows every pass.
  constexpr int kShareOfSplitModel = 8;
  if (!plan->holds_all()) return std::min(room, std::max(plan->spare, plan->weights / kShareOfSplitModel));
  try {
    const std::optional<DevicePlan> tighter = plan_device(target_, cache_alone, quiet);
    return tighter && tighter->holds_all() ? std::min(room, tighter->spare) : 0;
  } catch (const Error&) {  // not even the drafter's cache fits
    return 0;
  }
}

bool DrafterOpener::is_wanted(const DrafterCandidate& candidate) const { return wants(options_, candidate.drafter); }

ReadyDrafter DrafterOpener::check(OpenedFile file, uint64_t room) const {
  EngineOptions options = file.as_drafter_in(options_);
  options.drafters.reset();  // or the model's own head would stand in for a kind that is not wanted
  const std::unique_ptr<NeuralDrafter> drafter = neural_drafter_for(target_, options);
  if (!wants(options_, drafter->name()))
    fail(ErrorKind::invalid_argument, "`drafters` leaves out '{}'", drafter->name());
  MemoryNeeds needs;
  if (file.reader() != nullptr) drafter->add_memory(needs, BackendChoice(options), useful_context(target_, options));
  if (needs.total() > room) fail(ErrorKind::io, "{}", kNoMemoryForDrafter);
  return {std::move(file), std::string(drafter->name()), drafter->taps()};
}

ReadyDrafter DrafterOpener::open(const DrafterCandidate& candidate, uint64_t room, bool offline,
                                 const Reporter& reporter, const std::function<void(uint64_t)>& on_download) const {
  if (candidate.name.empty()) return check({}, room);
  HubOptions hub = hub_;
  if (candidate.repository && !candidate.repository->commit.empty()) hub.hub_cache = own_hub_cache_;
  const auto judge = [&](const hub::Preview& preview) {
    check(OpenedFile::open(preview.file), room);
    // Nobody has asked for this download, so it leaves half as much again free. The two caches are mostly on one disk.
    const uint64_t bytes = preview.download_bytes + preview.converted_bytes;
    hub::expect_disk_room(hub.hub_cache, bytes + bytes / 2, "it");
    hub::expect_disk_room(hub.cache, preview.converted_bytes, "its converted copy");
    if (on_download) on_download(preview.download_bytes);
  };
  HubOptions fetching = hub;
  fetching.offline |= offline;
  const std::filesystem::path file =
      candidate.repository ? hub::model_file(*candidate.repository, fetching, reporter, judge) : candidate.file;
  return check(OpenedFile::open(hub::open_gguf(file, hub, {.on_notice = on_notice_})), room);
}

}  // namespace hunch
