#include "runtime/drafter_opener.h"

#include <algorithm>

#include "base/error.h"
#include "hub/converted_cache.h"
#include "hub/files.h"
#include "hub/resolve.h"
#include "runtime/backend_choice.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// A drafter must leave room for this much text. A ring plans for the drafter's whole KV cache.
int useful_context(const Model& target, const EngineOptions& options) {
  constexpr int kUsefulContext = 2048;
  const int context = context_of(target, options);
  return has_stages(options) ? context : std::min(context, kUsefulContext);
}

}  // namespace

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
  EngineOptions alone = options_;
  alone.context = useful_context(target_, options_);
  alone.drafters.emplace();
  const ModelInfo info = describe(target_, alone);
  const uint64_t available = std::min(options_.checks_memory ? info.available_memory.value_or(UINT64_MAX) : UINT64_MAX,
                                      options_.memory_budget.value_or(UINT64_MAX));
  // Stages can take over the target's layers, but the drafter must not crowd out this machine's share.
  return has_stages(options_) ? available / 2 : available - std::min(available, info.memory.total());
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
