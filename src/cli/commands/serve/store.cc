#include "cli/commands/serve/store.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/flag_names.h"

namespace hunch::cli {
namespace {

// Ollama writes a repository as hf.co/owner/repo, and may add its default tag.
std::string without_ollama_affixes(std::string_view name) {
  constexpr std::string_view kDefaultTag = ":latest";
  for (const std::string_view start : {"https://", "hf://", "hf.co/", "huggingface.co/"}) {
    if (name.starts_with(start)) name.remove_prefix(start.size());
  }
  if (name.ends_with(kDefaultTag)) name.remove_suffix(kDefaultTag.size());
  return std::string(name);
}

// Only by its whole name, since a guess could delete another model.
std::optional<StoredModel> stored_under(const std::string& name, const HubOptions& hub) {
  const std::vector<StoredModel> all = list_models(hub);
  const std::string plain = without_ollama_affixes(name);
  for (const std::string& spelling : {name, name + ":latest", plain, server::without_default_type(plain)}) {
    if (const auto found = std::ranges::find(all, spelling, &StoredModel::name); found != all.end()) return *found;
  }
  return std::nullopt;
}

void pull_for_client(const std::string& name, HubOptions hub, const Reporter& reporter) {
  const std::optional<StoredModel> stored = stored_under(name, hub);
  const std::string repository = without_ollama_affixes(name);
  if (stored && stored->keeper != "Hugging Face" && !stored->is_tagged_copy && stored->trouble.empty())
    return reporter.notice(fmt::format("{} is kept by {}, and is not updated", stored->name, stored->keeper));
  if (repository.find('/') == std::string::npos) {
    throw server::Refusal(404, fmt::format("hunch pulls from Hugging Face, and not from Ollama's registry: name a "
                                           "repository, such as hf.co/owner/repo:Q4_K_M, in place of '{}'",
                                           name));
  }
  hub.updates = true;
  try {
    resolve_model("hf://" + repository, hub, reporter);
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    const int status = kind == ErrorKind::not_found ? 404 : server::Refusal::from(error).status();
    throw server::Refusal(status, with_flag_names(error.what()));
  }
}

std::string remove_for_client(const std::string& name, const HubOptions& hub,
                              const std::vector<std::filesystem::path>& default_files) {
  const std::optional<StoredModel> model = stored_under(name, hub);
  if (!model)
    throw server::Refusal(404, fmt::format("model '{}' not found: give its whole name, from /api/tags", name));
  const auto is_served = [&](const StoredModel::File& file) {
    std::error_code ignored;
    return std::ranges::any_of(default_files,
                               [&](const auto& served) { return equivalent(file.path, served, ignored); });
  };
  if (std::ranges::any_of(model->files, is_served))
    throw server::Refusal(409, fmt::format("{} is the server's default model", model->name));
  if (!std::ranges::all_of(model->files, &StoredModel::File::is_own)) {
    throw server::Refusal(403, fmt::format("hunch did not fetch all files of {0}, and another program may use them: "
                                           "`hunch rm {0}` shows them and asks",
                                           model->name));
  }
  remove_model(*model, hub);
  return model->name;
}

}  // namespace

server::ModelStore::Actions store_actions(const HubOptions& hub,
                                          const std::vector<std::filesystem::path>& default_files) {
  return {
      .pull = [hub](const std::string& name, const Reporter& reporter) { pull_for_client(name, hub, reporter); },
      .remove = [hub, default_files](const std::string& name) { return remove_for_client(name, hub, default_files); }};
}

}  // namespace hunch::cli
