#include "cli/environment.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/os/conventions.h"
#include "base/os/process.h"
#include "cli/model_names.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

using std::filesystem::path;

path home() {
  if (const auto set = variable(os::kHomeVariable)) return *set;
  return os::account_home();
}

path folder(const char* name, const path& fallback) {
  const auto set = variable(name);
  if (!set) return fallback;
  return set->starts_with("~/") ? home() / set->substr(2) : path(*set);
}

template <class Opened>
Opened with_warnings(Opened opened) {
  for (const std::string& warning : opened.warnings()) print_notice("Warning: " + warning);
  return opened;
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const std::optional<std::string> value = os::variable(name);
  return value && !value->empty() ? value : std::nullopt;
}

HubOptions hub_options() {
  return hub_options_from([](const std::string& name) { return variable(name.c_str()).value_or(""); });
}

void override_hub_options(const std::optional<std::string>& token, bool offline) {
  if (token) {
    os::set_variable("HF_TOKEN", token);
    os::set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", std::nullopt);  // a flag is explicit
  }
  if (offline) os::set_variable("HF_HUB_OFFLINE", "1");
}

std::string default_device() { return variable("HUNCH_DEVICE").value_or("auto"); }

EngineOptions with_tuning(EngineOptions options) {
  options.tuning_folder = hub_options().cache / "tuning";
  return options;
}

path state_folder() { return folder("XDG_STATE_HOME", home() / ".local/state") / "hunch"; }

namespace {

HubOptions hub_options_for(const ModelChoice& model) {
  HubOptions hub = hub_options();
  hub.wants_encoder = !model.projector;
  return hub;
}

}  // namespace

path model_file(const ModelChoice& model) {
  return with_full_name(model.name, [&](const std::string& name) {
    return resolve_model(name, hub_options_for(model), terminal_reporter(), model.adapters);
  });
}

Model open_model_file(const path& file) { return with_warnings(Model(file, hub_options(), terminal_reporter())); }

Model open_model_file(const path& file, const ModelChoice& model) {
  Modelfile modelfile = find_modelfile(full_model_name(model.name), hub_options());
  if (model.projector) modelfile.projector = model.projector;
  return with_warnings(Model(file, hub_options(), terminal_reporter(), modelfile));
}

Model open_model(const ModelChoice& model) { return open_model_file(model_file(model), model); }

Model open_model(std::string_view name) { return open_model(ModelChoice{std::string(name)}); }

void expect_generation(Purpose purpose) {
  if (purpose == Purpose::generation) return;
  const bool ranks = purpose == Purpose::reranking;
  fail(ErrorKind::invalid_argument, "this is {}, which cannot generate text; use `hunch embed{}`",
       ranks ? "a reranker" : "an embedding model", ranks ? " --query" : "");
}

Model for_generation(Model model) {
  expect_generation(model.purpose());
  return model;
}

void open_drafter(std::string_view name, EngineOptions& options) {
  const std::filesystem::path file = model_file({.name = std::string(name), .projector = path()});
  if (BlockModel::is_in(file)) {
    options.block_model.emplace(file, hub_options(), terminal_reporter());
  } else {
    options.draft_model = open_model_file(file);
  }
}

path tokenizer_file(std::string_view name) {
  return with_full_name(
      name, [](const std::string& full) { return resolve_tokenizer(full, hub_options(), terminal_reporter()); });
}

Tokenizer open_tokenizer_file(const path& file) { return with_warnings(Tokenizer(file)); }

Tokenizer open_tokenizer(std::string_view name) { return open_tokenizer_file(tokenizer_file(name)); }

path file_like_llama_cpp(const ModelChoice& repository) {
  const std::string& name = repository.name;
  if (name.rfind(':') != name.find("://")) return model_file(repository);
  HubOptions hub = hub_options_for(repository), offline = hub;
  offline.offline = true;
  // With a file that an earlier start chose, a hub that is down is not worth waiting for.
  const auto is_this_repository = [&](const StoredModel& model) {
    return name.ends_with(model.name.substr(0, model.name.find(':'))) && model.trouble.empty();
  };
  if (std::ranges::any_of(list_models(hub), is_this_repository)) hub.retries = 1;
  try {
    return resolve_model(name + ":Q4_K_M.gguf", hub, terminal_reporter(), repository.adapters);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::not_found) return model_file(repository);
    if (error.kind() != ErrorKind::network) throw;
    try {
      return resolve_model(name, offline, terminal_reporter(), repository.adapters);
    } catch (const Error&) {
      throw Error(error.kind(), error.what());
    }
  }
}

void warn_of_untrained_context(const Model& model, int context) {
  if (context <= model.context_length()) return;
  print_notice(
      fmt::format("The model was trained for {} tokens; expect poor text beyond that.", model.context_length()));
}

}  // namespace hunch::cli
