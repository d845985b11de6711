#include "hunch/draft_choice.h"

#include <algorithm>
#include <utility>

#include "runtime/drafter_search.h"
#include "runtime/model_parts.h"
#include "runtime/neural_drafter.h"

namespace hunch {

std::vector<DraftChoice> drafter_choices(const Model& target, const EngineOptions& options, const HubOptions& hub) {
  if (target.purpose() != Purpose::generation) return {};
  const bool was_found = options.drafter_search && !options.drafter_search->parts().is_named();
  DrafterSearch::Parts search(target, was_found ? OpenedFile().as_drafter_in(options) : options, hub, {});
  search.look_up();
  return search.choices();
}

std::optional<std::string> paired_draft_model(const Model& target) {
  if (target.purpose() != Purpose::generation || target.parts().architecture->shape().has_mtp) return std::nullopt;
  for (const DrafterCandidate& candidate : candidates_for(target, {path_of(target.parts().file), {}})) {
    if (candidate.is_whole_model()) return "hf://" + candidate.name;
  }
  return std::nullopt;
}

std::string add_default_drafter(EngineOptions& options, const Model& target, const HubOptions& hub,
                                const std::function<void(std::string_view line)>& on_notice) {
  // Options may be used again for another model, or with a drafter of the caller's own.
  if (const std::shared_ptr<DrafterSearch> earlier = std::exchange(options.drafter_search, nullptr)) {
    const OpenedFile file = OpenedFile::drafter_in(options);
    const bool is_chosen = file.reader() == nullptr ? !earlier->parts().is_named() : earlier->parts().has_opened(file);
    if (is_chosen && earlier->parts().is_for(target) && !earlier->parts().is_stale())
      return (options.drafter_search = earlier)->parts().start(options);
    if (is_chosen) options = OpenedFile().as_drafter_in(std::move(options));
    options.drafter_reserve = {};
  }
  if (target.purpose() != Purpose::generation) return {};
  if (std::ranges::none_of(neural_kinds(), [&](const NeuralKind& kind) { return wants(options, kind.name); }))
    return {};
  options.drafter_search =
      std::make_shared<DrafterSearch>(std::make_unique<DrafterSearch::Parts>(target, options, hub, on_notice));
  return options.drafter_search->parts().start(options);
}

DrafterSearch::DrafterSearch(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
DrafterSearch::~DrafterSearch() = default;

bool DrafterSearch::is_fetching() const { return parts_->progress_after({}).has_value(); }

std::vector<std::string> DrafterSearch::take_notices() { return parts_->take_notices(); }

void DrafterSearch::wait(const Reporter& reporter) {
  for (bool goes_on = true; goes_on;) {
    goes_on = parts_->progress_after(std::chrono::milliseconds(100)).has_value();
    for (const std::string& line : take_notices()) reporter.notice(line);
    const Parts::Progress now = parts_->progress();
    reporter.progress(now.task, now.done, now.total);
  }
}

void DrafterSearch::wind_up(const Reporter& reporter) {
  constexpr auto kSample = std::chrono::milliseconds(500);
  constexpr uint64_t kMostSamples = 20;
  constexpr int kMostIdleSamples = 4;
  std::optional<Parts::Progress> before = parts_->progress_after({});
  int idle_samples = 0;
  for (uint64_t sample = 0; before && sample < kMostSamples && idle_samples < kMostIdleSamples; ++sample) {
    const std::optional<Parts::Progress> now = parts_->progress_after(kSample);
    // Between two tasks, a file is checked or a tokenizer is read.
    const bool is_steady = now && now->task == before->task && (now->done < now->total || now->task.empty());
    if (is_steady && (now->done - before->done) * (kMostSamples - sample) <= now->total - now->done) break;
    if (now) reporter.progress(now->task, now->done, now->total);
    idle_samples = now && now->task == before->task && now->done == before->done ? idle_samples + 1 : 0;
    before = now;
  }
  parts_->stop();
  for (const std::string& line : take_notices()) reporter.notice(line);
  if (before && before->done < before->total)
    reporter.notice("The drafter is not ready yet. The next run goes on with it, and `hunch pull` waits for it.");
}

}  // namespace hunch
