#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/os/attributes.h"
#include "gguf/split.h"
#include "hub/convert/convert.h"
#include "hub/converted_cache.h"
#include "hub/download/encoder_names.h"
#include "hub/download/gguf_choice.h"
#include "hub/download/repository.h"
#include "hub/download/repository_cache.h"
#include "hub/download/shared_blobs.h"
#include "hub/files.h"
#include "hub/json.h"
#include "hub/library/sources.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

// A repository has a model for each GGUF file, and one more for all of its other files.
class CachedRepository {
 public:
  CachedRepository(const HubOptions& options, const std::string& id, const SharedBlobs& store)
      : options_(options), id_(id), store_(store), cache_(options, id) {}

  void add_to(std::vector<StoredModel>& models) {
    std::map<std::string, StoredModel> ggufs;  // by file, over all commits
    StoredModel rest{id_, kHubKeeper};
    for (const std::string& commit : cache_.commits()) {
      const std::filesystem::path snapshot = cache_.snapshot(commit);
      const std::vector<std::string> present = cache_.files(commit);
      std::vector<std::string> others = files_below(snapshot);
      for (const std::string& file : whole_models(present)) {
        const StoredModel fresh{fmt::format("{}:{}", id_, tag_for(present, file)), kHubKeeper, snapshot / file};
        StoredModel& model = ggufs.try_emplace(file, fresh).first->second;
        std::vector<std::string> parts = gguf::split_parts(file);
        std::ranges::copy(encoders_for(file, present, /*is_repository=*/true), std::back_inserter(parts));
        for (const std::string& part : parts) {
          add_file(model, commit, part);
          std::erase(others, part);
        }
      }
      for (const std::string& name : others) add_file(rest, commit, name);
      if (rest.gguf_file.empty()) rest.gguf_file = conversion_of(snapshot);
    }
    for (const std::string& name : files_below(cache_.folder() / "blobs")) {  // unfinished, or no longer linked
      if (!users_.contains(name)) add_blob(rest, name);
    }

    for (auto& [file, model] : ggufs) models.push_back(without_shared_blobs(std::move(model)));
    // Other programs keep models of every kind here, which are none of our business.
    const bool is_ours = is_language_model_ || std::ranges::any_of(rest.files, &StoredModel::File::is_own);
    if (rest.gguf_file.empty() && !is_ours) return;
    if (rest.gguf_file.empty()) rest.trouble = refusal_.empty() ? "incomplete" : refusal_;
    if (is_adapter_) rest.gguf_file.clear();
    models.push_back(without_shared_blobs(std::move(rest)));
  }

 private:
  std::filesystem::path conversion_of(const std::filesystem::path& snapshot) {
    try {
      is_adapter_ = is_whole_adapter(snapshot);
      if (is_adapter_) return snapshot;
      if (!is_file(snapshot / kConfigFile)) return {};
      is_language_model_ |= has_language_weights(snapshot);
      check_config(snapshot);
      if (!has_required_files(snapshot, Need::whole_model)) return {};
      return converted_file({repository_model(id_, snapshot)}, options_.cache);
    } catch (const Error& error) {
      if (refusal_.empty()) refusal_ = error.what();
      return {};
    }
  }

  // Whether all of a model that generates text is there, whether or not it can run.
  static bool has_language_weights(const std::filesystem::path& snapshot) {
    const Json config = Json::load(snapshot / kConfigFile);
    const std::string name = config["architectures"].at(0).string_or("");
    return (name.ends_with("ForCausalLM") || (name.ends_with("ForConditionalGeneration") && config["text_config"])) &&
           has_required_files(snapshot, Need::whole_model);
  }

  StoredModel::File blob_file(const std::string& name) const {
    const std::filesystem::path blob = cache_.folder() / "blobs" / name;
    if (options_.cache.empty() || !is_file(blob) || !is_file(cache_.receipt(name))) return stored_file(blob);
    // One that is newer than its receipt was fetched again by another program.
    return stored_file(
        blob, name.ends_with(".incomplete") || os::time_written(blob) <= os::time_written(cache_.receipt(name)));
  }

  // With what goes when it does.
  void add_blob(StoredModel& model, const std::string& name) {
    std::vector<StoredModel::File> files = {blob_file(name)};
    if (const auto payload = store_.sole_payload_of(files[0].path)) files.push_back(stored_file(*payload));
    if (!options_.cache.empty() && is_file(cache_.checksums_file(name)))
      files.push_back(stored_file(cache_.checksums_file(name), true));
    for (const StoredModel::File& file : files) blobs_[file.path] = name;
    model.files.insert(model.files.end(), files.begin(), files.end());
  }

  // One that is newer than its note was put there by another program.
  void add_moved_blob(StoredModel& model, const std::filesystem::path& file, const std::filesystem::path& note,
                      const std::string& hash) {
    const std::optional<FileState> state = FileState::of(file), noted = FileState::of(note);
    model.files.push_back(stored_file(file, state && noted && state->written <= noted->written));
    const std::filesystem::path checksums = cache_.checksums_file(hash);
    if (is_file(checksums) && users_[checksums.string()].insert(model.name).second)
      model.files.push_back(stored_file(checksums, true));
  }

  // Only a link into this repository's own blobs is followed.
  void add_file(StoredModel& model, const std::string& commit, const std::string& name) {
    const std::filesystem::path link = cache_.snapshot(commit) / name, target = link_target(link);
    if (const auto hash = target.empty() ? cache_.moved_hash(commit, name) : std::nullopt)
      return add_moved_blob(model, link, cache_.move_note(commit, name), *hash);
    if (target.parent_path() != (cache_.folder() / "blobs").lexically_normal())
      return model.files.push_back(stored_file(link));
    model.files.push_back(stored_file(link, blob_file(target.filename().string()).is_own));
    if (users_[target.filename().string()].insert(model.name).second) add_blob(model, target.filename().string());
  }

  StoredModel without_shared_blobs(StoredModel model) {
    std::erase_if(model.files, [&](const StoredModel::File& file) {
      return blobs_.contains(file.path) && users_[blobs_[file.path]].size() > 1;
    });
    return model;
  }

  const HubOptions& options_;
  const std::string& id_;
  const SharedBlobs& store_;
  RepositoryCache cache_;
  std::map<std::string, std::set<std::string>> users_;  // of each blob
  std::map<std::filesystem::path, std::string> blobs_;  // that each file goes with
  bool is_adapter_ = false;
  bool is_language_model_ = false;
  std::string refusal_;  // of the first snapshot whose config.json is not supported
};

}  // namespace

std::vector<StoredModel> cached_models(const HubOptions& options) {
  std::vector<StoredModel> models;
  const SharedBlobs store(options.hub_cache);
  for (const std::string& id : RepositoryCache::repositories(options.hub_cache)) {
    try {
      CachedRepository(options, id, store).add_to(models);
    } catch (const std::filesystem::filesystem_error&) {  // it changed meanwhile, or is not ours to read
    }
  }
  for (const ConvertedCopy& copy :
       options.cache.empty() ? std::vector<ConvertedCopy>() : converted_copies(options.cache)) {
    const auto source = std::ranges::find(models, copy.files[0], &StoredModel::gguf_file);
    StoredModel& model =
        source != models.end() ? *source : models.emplace_back(StoredModel{copy.name, kOwnKeeper, copy.files[0]});
    model.is_tagged_copy = copy.is_tagged;
    for (const std::filesystem::path& file : copy.files)
      model.files.emplace_back(stored_file(file, true)).is_converted = true;
  }
  return models;
}

}  // namespace hunch::hub
