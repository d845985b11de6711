// hunch pull, list and rm.

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/terminal.h"
#include "base/size_text.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/flag_names.h"
#include "cli/model_names.h"
#include "cli/speculation.h"
#include "cli/terminal/json_output.h"
#include "cli/terminal/terminal.h"
#include "hunch/draft_choice.h"

namespace hunch::cli {
namespace {

uint64_t converted_bytes(const StoredModel& model) {
  uint64_t bytes = 0;
  for (const StoredModel::File& file : model.files) bytes += file.is_converted ? file.bytes : 0;
  return bytes;
}

std::string on_one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return text;
}

StoredModel find_stored(const std::string& name, const std::vector<StoredModel>& all) {
  for (const std::string& spelling : {name, name + ":latest", name.substr(name.starts_with("hf://") ? 5 : 0)}) {
    if (const auto found = std::ranges::find(all, spelling, &StoredModel::name); found != all.end()) return *found;
  }
  // A short name is only offered, since a wrong guess would delete another model.
  fail(ErrorKind::not_found, "`hunch list` has no model {}{}", name, did_you_mean(name));
}

bool is_namesake(std::string_view a, std::string_view b) {
  return a.substr(0, a.rfind('@')) == b.substr(0, b.rfind('@'));
}

// Returns whether the user agrees.
bool confirm_foreign_files(const StoredModel& model) {
  constexpr int kMostShown = 8;
  std::vector<StoredModel::File> foreign = model.files;
  std::erase_if(foreign, [](const StoredModel::File& file) { return file.is_own; });
  if (foreign.empty()) return true;
  std::ranges::stable_sort(foreign, std::greater(), &StoredModel::File::bytes);
  print_notice(fmt::format("hunch did not fetch these files of {}, and another program may use them:", model.name));
  for (size_t index = 0; index < std::min<size_t>(foreign.size(), kMostShown); ++index)
    print_notice(fmt::format("  {:>8}  {}", size_text(foreign[index].bytes), foreign[index].path.string()));
  if (foreign.size() > kMostShown) print_notice(fmt::format("  and {} more", foreign.size() - kMostShown));
  if (!os::is_terminal(os::kStandardInput))
    fail(ErrorKind::invalid_argument, "there is no terminal to ask on, so nothing of it was deleted; add --yes");
  print_notice("Delete them? [y/N]");
  std::string answer;
  std::getline(std::cin, answer);
  if (answer.ends_with('\r')) answer.pop_back();
  return answer == "y" || answer == "Y" || answer == "yes";
}

// Layers belong to no model's name, and would otherwise take the disk unseen.
void print_received_layers() {
  const std::filesystem::path folder = hub_options().cache / "layers";
  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator file(folder, error); !error && file != end(file);
       file.increment(error)) {
    std::error_code no_file;
    if (const uint64_t size = file->file_size(no_file); !no_file) bytes += size;
  }
  if (bytes == 0) return;
  print_notice(
      fmt::format("`hunch stage` keeps {} of layers in {}, which you may delete", size_text(bytes), folder.string()));
}

// Cold, so that it tries again what earlier runs could not fetch.
void pull_drafter(const Model& model) {
  if (model.purpose() != Purpose::generation) return;
  const EngineOptions options = with_whole_speculation({.checks_memory = false}, {.cold = true}, model);
  const std::vector<DraftChoice> choices =
      options.draft_model || options.block_model ? std::vector<DraftChoice>() : drafter_choices(model);
  if (!choices.empty() && choices[0].name.empty()) print_notice("Drafting with the model's own prediction head");
}

}  // namespace

int execute(const PullCommand& command) {
  HubOptions options = hub_options();
  options.updates = true;
  for (const std::string& name : command.models) {
    const std::filesystem::path file = with_full_name(
        name, [&](const std::string& full) { return resolve_model(full, options, terminal_reporter()); });
    if (!BlockModel::is_in(file)) pull_drafter(open_model_file(file));
    print_notice(fmt::format("{} is ready", name));
  }
  return 0;
}

int execute(const ListCommand& command) {
  std::vector<StoredModel> models = list_models(hub_options());
  for (StoredModel& model : models) {
    if (std::error_code ignored; model.trouble.empty() && exists(model.gguf_file, ignored))
      model.trouble = trouble_with(model.gguf_file);
    model.trouble = with_flag_names(model.trouble);
  }
  if (command.json) {
    print_text(to_json(models));
    return 0;
  }
  if (models.empty()) {
    print_notice("There are no models yet. Get one with `hunch pull owner/repo`.");
    print_received_layers();
    return 0;
  }
  size_t width = 0;
  uint64_t total = 0, own = 0;
  std::set<std::filesystem::path> counted;
  for (const StoredModel& model : models) width = std::max(width, model.name.size());
  std::string text = fmt::format("{:<{}}  {:>8}  {:>9}  {}\n", "NAME", width, "SIZE", "CONVERTED", "KEPT BY");
  for (const StoredModel& model : models) {
    const uint64_t converted = converted_bytes(model);
    text += on_one_line(fmt::format(
                "{:<{}}  {:>8}  {:>9}  {}{}", model.name, width, size_text(model.bytes()),
                converted > 0 ? size_text(converted) : "-", model.keeper,
                model.trouble.empty() ? "" : fmt::format(" ({})", model.trouble.substr(0, model.trouble.find(';'))))) +
            "\n";
    for (const auto* files : {&model.files, &model.shared_files}) {
      for (const StoredModel::File& file : *files) {
        if (std::error_code ignored; file.bytes == 0 || !counted.insert(canonical(file.path, ignored)).second) continue;
        total += file.bytes;
        own += file.is_own ? file.bytes : 0;
      }
    }
  }
  print_text(text + fmt::format("\n{} in all, of which hunch fetched or made {}\n", size_text(total), size_text(own)));
  print_received_layers();
  return 0;
}

int execute(const RemoveCommand& command) {
  const HubOptions options = hub_options();
  std::vector<StoredModel> chosen;  // first, so that a typo deletes nothing, and since a deletion renumbers namesakes
  chosen.reserve(command.models.size());
  const std::vector<StoredModel> all = list_models(options);
  for (const std::string& name : command.models) chosen.push_back(find_stored(name, all));
  int status = 0;
  for (StoredModel& model : chosen) {
    for (StoredModel& fresh : list_models(options)) {  // a file that two shared may now be this one's alone
      if (!model.gguf_file.empty() && fresh.gguf_file == model.gguf_file && is_namesake(fresh.name, model.name))
        model.files = std::move(fresh.files);
    }
    if (command.converted_only)
      std::erase_if(model.files, [](const StoredModel::File& file) { return !file.is_converted; });
    if (!command.is_confirmed && !confirm_foreign_files(model)) {
      print_notice(fmt::format("Kept {}", model.name));
      status = kFailureExit;
      continue;
    }
    remove_model(model, options);
    print_notice(fmt::format("Freed {} of {}", size_text(model.freed_bytes()), model.name));
  }
  return status;
}

}  // namespace hunch::cli
