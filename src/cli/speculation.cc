#include "cli/speculation.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "cli/environment.h"
#include "cli/terminal.h"

namespace hunch::cli {
namespace {

// Without a network, each start would wait for the download to time out. So a failure is remembered for a while.
Model fetch_with_patience(const std::string& name, bool downloads) {
  namespace fs = std::filesystem;
  HubOptions hub = hub_options();
  hub.offline |= !downloads;
  hub.retries = 3;  // 2 s: the model runs without it
  const fs::path marker = hub.cache / "draft-model-unreachable";
  std::error_code error;
  const fs::file_time_type failed = fs::last_write_time(marker, error);
  if (!error && fs::file_time_type::clock::now() - failed < std::chrono::minutes(30)) hub.offline = true;
  try {
    return Model(resolve_model(name, hub, terminal_reporter()), hub, terminal_reporter());
  } catch (const Error& failure) {
    if (failure.kind() == ErrorKind::network && !hub.offline) {
      fs::create_directories(hub.cache, error);
      std::ofstream(marker) << '\n';
    }
    throw;
  }
}

void expect_room_for(const Model& model, const Model& draft, EngineOptions options) {
  options.context = 1;
  const uint64_t without = describe(model, options).memory.total();
  options.draft_model = draft;
  const ModelInfo info = describe(model, options);
  const uint64_t available = options.checks_memory ? info.available_memory.value_or(UINT64_MAX) : UINT64_MAX;
  // Stages can take over the target's layers, but the draft model must not crowd out this machine's share.
  const uint64_t needed = options.stages.joins.empty() ? info.memory.total() : 2 * (info.memory.total() - without);
  if (needed > std::min(available, options.memory_budget.value_or(UINT64_MAX)))
    throw Error(ErrorKind::io, "there is no memory left for it");
}

std::optional<Model> paired_model(const Model& model, const EngineOptions& options, bool downloads) {
  const std::optional<std::string> name = paired_draft_model(model);
  if (!name) return std::nullopt;
  const std::string shown = name->substr(name->find("//") + 2);
  try {
    print_notice(fmt::format("Drafting with {}", shown));
    Model draft = fetch_with_patience(*name, downloads);
    check_draft_model(model, draft);
    expect_room_for(model, draft, options);
    return draft;
  } catch (const Error& error) {
    print_notice(fmt::format("Going on without that draft model: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace

EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model) {
  const auto& names = options.drafters;
  if (flags.draft_model) {
    open_drafter(*flags.draft_model, options);
  } else if (!options.plain_tree && (!names || std::find(names->begin(), names->end(), "model") != names->end())) {
    options.draft_model = paired_model(model, options, flags.downloads);
  }
  if (!flags.cold) options.tuning_folder = hub_options().cache / "tuning";
  return options;
}

}  // namespace hunch::cli
