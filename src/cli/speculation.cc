#include "cli/speculation.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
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
  const fs::path marker = hub.cache / "draft-model-unreachable";
  std::error_code error;
  const fs::file_time_type failed = fs::last_write_time(marker, error);
  if (!error && fs::file_time_type::clock::now() - failed < std::chrono::minutes(30)) hub.offline = true;
  try {
    return Model(resolve_model(name, hub, terminal_reporter()));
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

bool has_colour(int fd) {
  const char* refusal = std::getenv("NO_COLOR");
  return isatty(fd) != 0 && (refusal == nullptr || *refusal == '\0');
}

// ANSI green, magenta, yellow, blue and cyan.
int colour_of(std::string_view drafter) {
  return drafter == "suffix"       ? 32
         : drafter == "prediction" ? 35
         : drafter == "ngram"      ? 33
         : drafter == "recycle"    ? 34
                                   : 36;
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

std::string describe_drafting(const Timings& timings) {
  if (!timings.speculation_off.empty()) return "no drafts: " + timings.speculation_off;
  std::vector<DrafterShare> ranked = timings.drafters;
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const DrafterShare& a, const DrafterShare& b) { return a.accepted > b.accepted; });
  std::vector<std::string> shares;
  for (const DrafterShare& share : ranked) {
    if (share.accepted > 0)
      shares.push_back(fmt::format("{} {:.0f}%", share.name, 100.0 * share.accepted / timings.predicted_n));
  }
  return fmt::format("about {:.1f}x plain{}{}", timings.estimated_speedup, shares.empty() ? "" : "; guessed by ",
                     fmt::join(shares, ", "));
}

void print_drafted(std::string_view text, std::string_view drafter) {
  if (drafter.empty()) return print_text(text);
  if (has_colour(STDOUT_FILENO)) return print_text_in_colour(text, colour_of(drafter));
  print_text(fmt::format("[{}:{}]", drafter[0], text));
}

void print_legend(const Timings& timings) {
  print_text("Guessed by:");
  for (const DrafterShare& share : timings.drafters) {
    print_text(" ");
    print_drafted(share.name, share.name);
  }
  print_text("\n");
}

void print_statistics(const Engine& engine) {
  for (const auto& [drafter, statistics] : engine.drafter_statistics()) {
    std::vector<std::string> parts;
    for (const auto& [name, value] : statistics) parts.push_back(fmt::format("{} {}", name, value));
    if (!parts.empty()) print_notice(fmt::format("{}: {}", drafter, fmt::join(parts, ", ")));
  }
}

}  // namespace hunch::cli
