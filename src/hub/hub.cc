#include "hunch/hub.h"

#include "base/error.h"
#include "base/network_paths.h"
#include "gguf/split.h"
#include "hub/convert/convert.h"
#include "hub/converted_cache.h"
#include "hub/download/repository.h"
#include "hub/download/verify.h"
#include "hub/encoder_search.h"
#include "hub/files.h"
#include "hub/library/ollama.h"
#include "hub/library/sources.h"
#include "hub/model_folder.h"
#include "hub/model_name.h"
#include "hub/resolve.h"
#include "hub/sources.h"

namespace hunch {
namespace {

using hub::LocalModel;
using hub::with_own_errors;

LocalModel open_path(const std::filesystem::path& path) {
  const std::filesystem::path full = full_path(path);
  if (path.extension() == ".safetensors" && !hub::is_folder(path)) {
    fail(ErrorKind::invalid_argument, "{} holds only weights; name its folder instead", path.string());
  }
  if (!hub::is_folder(path)) return {LocalModel::Format::gguf, path, path.filename().string(), full.string()};
  const bool is_adapter = hub::is_adapter_folder(path);
  if (!is_adapter && !hub::is_file(path / hub::kConfigFile)) {
    fail(ErrorKind::not_found, "{} has no {}; name a safetensors folder or a GGUF file", path.string(),
         hub::kConfigFile);
  }
  const std::filesystem::path origin = std::filesystem::canonical(path);
  return {is_adapter ? LocalModel::Format::peft : LocalModel::Format::safetensors, path, origin.filename().string(),
          origin.string()};
}

// A model that only list_models knows by this name. "owner/repo" is always the hub's.
std::optional<std::filesystem::path> listed_file(std::string_view name, const HubOptions& options) {
  const bool may_be_listed = name.find('/') == std::string_view::npos || name.find(':') != std::string_view::npos;
  if (std::error_code ignored; !may_be_listed || name.starts_with("hf://") || std::filesystem::exists(name, ignored))
    return std::nullopt;
  for (const StoredModel& model : list_models(options)) {
    if (model.name != name && model.name != fmt::format("{}:latest", name)) continue;
    if (model.keeper == hub::kHubKeeper && model.name.find('@') == std::string::npos) break;
    // The copy that a repository's tag asked for follows the repository, and stands in once that is deleted.
    if (model.is_tagged_copy && (options.updates || hub::recipe_of_copy(model.gguf_file))) break;
    if (!model.trouble.empty()) fail(ErrorKind::unsupported, "{} cannot run: {}", name, model.trouble);
    return model.gguf_file;
  }
  return std::nullopt;
}

LocalModel locate(std::string_view name, const HubOptions& options, const Reporter& reporter, const hub::Judge& judge,
                  hub::Need need = hub::Need::whole_model) {
  refuse_network_path(name);  // before any look at it, since an adapter's author may have chosen it
  if (const auto file = listed_file(name, options)) return open_path(*file);
  const auto parsed = hub::parse_model_name(name);
  if (const auto* path = std::get_if<std::filesystem::path>(&parsed)) return open_path(*path);
  return hub::fetch_model(std::get<hub::RepositoryName>(parsed), need, options, reporter, judge);
}

LocalModel locate_base(const LocalModel& adapter, const HubOptions& options, const Reporter& reporter,
                       const hub::Judge& judge, hub::Need need = hub::Need::whole_model) {
  const std::string name = hub::base_of_adapter(adapter.path);
  try {
    LocalModel base = locate(name, options, reporter, judge, need);
    if (base.format == LocalModel::Format::peft) fail(ErrorKind::unsupported, "it is an adapter too");
    return base;
  } catch (const Error& error) {
    fail(error.kind(),
         "the adapter's base, {}, cannot be used: {}; give a base to `model`, and the adapter to `adapters`", name,
         error.what());
  }
}

// The adapters first: they are small, and a wrong one should not cost a download.
hub::Recipe recipe_for(std::string_view name, const std::vector<Adapter>& adapters, const HubOptions& options,
                       const Reporter& reporter, const hub::Judge& judge) {
  constexpr size_t kMaxAdapters = 16;
  const std::vector<std::filesystem::path> stored = find_modelfile(name, options).adapters;
  if (stored.size() + adapters.size() > kMaxAdapters)
    fail(ErrorKind::invalid_argument, "a model may have {} adapters", kMaxAdapters);
  hub::Recipe recipe;
  const auto add = [&](const LocalModel& adapter, float scale) {
    const hub::Changes checked(adapter, scale);
    return hub::Recipe::Addition{adapter, scale};
  };
  for (const std::filesystem::path& file : stored) recipe.additions.push_back(add(open_path(file), 1));
  for (const Adapter& adapter : adapters)
    recipe.additions.push_back(add(locate(adapter.name, options, reporter, {}), adapter.scale));
  recipe.base = locate(name, options, reporter, judge);
  if (recipe.base.format == LocalModel::Format::peft) {
    recipe.additions.insert(recipe.additions.begin(), add(recipe.base, 1));
    recipe.base = locate_base(recipe.base, options, reporter, judge);
  }
  hub::fetch_encoder(recipe.base, options, reporter);
  return recipe;
}

// The weights of any other GGUF file have no hash to be compared with.
void prepare_gguf(const std::filesystem::path& file, const HubOptions& options, const Reporter& reporter) {
  hub::refresh_if_converted(file, options, reporter);
  for (const std::string& part : gguf::split_parts(file.string())) {
    const auto download = hub::DownloadedFile::at(part, options);
    if (!download || !hub::is_file(part)) continue;
    if (options.updates) {
      download->verify(reporter);
    } else {
      download->verify_once(reporter);
    }
  }
}

std::filesystem::path gguf_file_of(const hub::Recipe& recipe, const HubOptions& options, const Reporter& reporter) {
  if (recipe.base.format != LocalModel::Format::gguf || !recipe.additions.empty())
    return hub::cached_conversion(recipe, options, reporter);
  prepare_gguf(recipe.base.path, options, reporter);
  return recipe.base.path;
}

}  // namespace

std::filesystem::path hub::model_file(std::string_view name, const HubOptions& options, const Reporter& reporter,
                                      const Judge& judge, const std::vector<Adapter>& adapters) {
  return with_own_errors(
      name, [&] { return gguf_file_of(recipe_for(name, adapters, options, reporter, judge), options, reporter); });
}

std::filesystem::path hub::model_file(const RepositoryName& name, const HubOptions& options, const Reporter& reporter,
                                      const Judge& judge) {
  return with_own_errors(name.id, [&] {
    return gguf_file_of({fetch_model(name, Need::whole_model, options, reporter, judge)}, options, reporter);
  });
}

std::filesystem::path hub::tokenizer_file(std::string_view name, const HubOptions& options, const Reporter& reporter,
                                          const Judge& judge) {
  return with_own_errors(name, [&] {
    refuse_network_path(name);
    // Such a folder may lack a config.json.
    if (std::error_code ignored; std::filesystem::exists(name, ignored) && !is_adapter_folder(name))
      return std::filesystem::path(name);
    const LocalModel model = locate(name, options, reporter, judge, Need::tokenizer);
    if (model.format != LocalModel::Format::peft) return model.path;
    return locate_base(model, options, reporter, judge, Need::tokenizer).path;
  });
}

void convert_model(std::string_view name, const std::filesystem::path& output, WeightType type,
                   const HubOptions& options, const Reporter& reporter, const std::vector<Adapter>& adapters) {
  if (output.empty()) fail(ErrorKind::invalid_argument, "the name of the output file is empty");
  with_own_errors(name, [&] {
    const OutputFile trial(output);  // a wrong output path should not cost a download
    // What can be converted need not run here.
    const hub::Recipe recipe = recipe_for(name, adapters, options, reporter, [](const hub::Preview&) {});
    hub::Sources(recipe, false).verify(options, reporter);
    hub::Plan plan = hub::plan_recipe(recipe, /*keeps_types=*/false);
    const Modelfile modelfile = find_modelfile(name, options);
    hub::carry_over(modelfile, plan.metadata, reporter);
    hub::write_with_encoder(std::move(plan), output, recipe, modelfile, type, options, reporter);
  });
}

}  // namespace hunch
