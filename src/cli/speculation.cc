#include "cli/speculation.h"

#include "cli/environment.h"
#include "cli/terminal/terminal.h"
#include "hunch/draft_choice.h"

namespace hunch::cli {

EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model,
                               const std::function<void(std::string_view line)>& on_later_notice) {
  HubOptions hub = hub_options();
  hub.offline |= !flags.downloads;
  if (flags.draft_model) open_drafter(*flags.draft_model, options);
  if (const std::string line = add_default_drafter(options, model, hub, on_later_notice); !line.empty())
    print_notice(line);
  if (!flags.cold) options.tuning_folder = hub.cache / "tuning";
  return options;
}

EngineOptions with_whole_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model) {
  options = with_speculation(std::move(options), flags, model, print_notice);
  if (const std::shared_ptr<DraftDownload> download = std::move(options.draft_download)) {
    download->wait(terminal_reporter());
    if (download->model()) options.draft_model = download->model();
  }
  return options;
}

}  // namespace hunch::cli
