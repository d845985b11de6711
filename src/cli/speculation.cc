#include "cli/speculation.h"

#include "cli/environment.h"
#include "cli/terminal/terminal.h"
#include "hunch/device_trial.h"

namespace hunch::cli {

EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model,
                               const std::function<void(std::string_view line)>& on_later_notice, bool tries_device) {
  HubOptions hub = hub_options();
  hub.offline |= !flags.downloads;
  if (!flags.cold) options = with_tuning(std::move(options));
  options.hashes_folder = hub.cache / "hashes";
  if (flags.draft_model) open_drafter(*flags.draft_model, options);
  if (tries_device && model.purpose() == Purpose::generation) try_device(model, options);
  const std::string line = add_default_drafter(options, model, hub, on_later_notice);
  print_drafter_notices(options.drafter_search.get());
  if (!line.empty()) print_notice(line);
  return options;
}

EngineOptions with_whole_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model) {
  options = with_speculation(std::move(options), flags, model);
  if (const std::shared_ptr<DrafterSearch> search = options.drafter_search) {
    const DrafterReserve reserve = options.drafter_reserve;
    const bool awaits = search->is_fetching() || reserve.awaits_model || reserve.awaits_taps;
    search->wait(terminal_reporter());
    if (const std::string line = awaits ? add_default_drafter(options, model, {}) : ""; !line.empty())
      print_notice(line);
  }
  options.drafter_search.reset();
  options.drafter_reserve = {};
  return options;
}

DraftChoice best_of(const std::vector<DraftChoice>& choices) {
  for (const DraftChoice& choice : choices) {
    if (choice.trouble.empty()) return choice;
  }
  return {.reason = choices.empty() ? "none is known for it, and a draft model would cost more than it saves"
                                    : "all are passed over"};
}

void print_drafter_notices(DrafterSearch* search) {
  if (search == nullptr) return;
  for (const std::string& line : search->take_notices()) print_notice(line);
}

}  // namespace hunch::cli
