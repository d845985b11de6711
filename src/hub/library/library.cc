#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "hub/download/encoder_names.h"
#include "hub/download/repository_cache.h"
#include "hub/download/shared_blobs.h"
#include "hub/files.h"
#include "hub/library/sources.h"

namespace hunch {
namespace hub {

std::vector<std::string> files_below(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  constexpr int kMaxFolderDepth = 8;
  constexpr int kMaxEntries = 100'000;
  std::vector<std::string> names;
  std::error_code error, ignored;
  fs::recursive_directory_iterator entry(
      folder, fs::directory_options::skip_permission_denied | fs::directory_options::follow_directory_symlink, error);
  for (int count = 0; !error && entry != end(entry) && count < kMaxEntries; entry.increment(error), ++count) {
    if (entry.depth() + 1 == kMaxFolderDepth) entry.disable_recursion_pending();
    if (!entry->is_directory(ignored)) names.push_back(entry->path().lexically_relative(folder).generic_string());
  }
  std::ranges::sort(names);
  return names;
}

StoredModel::File stored_file(const std::filesystem::path& path, bool is_own) {
  return {path, link_target(path).empty() ? size_of_file(path).value_or(0) : 0, is_own};
}

}  // namespace hub

namespace {

// One spelling for each file or link.
std::filesystem::path place_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return weakly_canonical(absolute(path, ignored).parent_path(), ignored) / path.filename();
}

// The links and the file that a model's own links lead to.
std::set<std::filesystem::path> reached_by_links(const StoredModel& model) {
  std::set<std::filesystem::path> reached;
  for (const StoredModel::File& file : model.files) {
    std::filesystem::path next = hub::link_target(place_of(file.path));
    while (!next.empty() && reached.insert(place_of(next)).second) next = hub::link_target(place_of(next));
  }
  return reached;
}

// People link one program's files into another's folder, and huggingface_hub links those of several repositories.
void find_shared_files(std::vector<StoredModel>& models) {
  std::map<std::filesystem::path, size_t> users;
  std::vector<std::set<std::filesystem::path>> reached(models.size());
  std::ranges::transform(models, reached.begin(), reached_by_links);
  for (const auto& places : reached) {
    for (const std::filesystem::path& place : places) ++users[place];
  }
  std::map<std::filesystem::path, int> encoder_users;  // a model's files of several types have one encoder
  for (const StoredModel& model : models) {
    for (const StoredModel::File& file : model.files) {
      if (hub::is_encoder_name(file.path.string())) ++encoder_users[place_of(file.path)];
    }
  }
  for (size_t i = 0; i < models.size(); ++i) {
    StoredModel& model = models[i];
    for (const StoredModel::File& file : std::exchange(model.files, {})) {
      const std::filesystem::path place = place_of(file.path);
      const bool is_shared = users[place] > reached[i].erase(place) || encoder_users[place] > 1;
      (is_shared ? model.shared_files : model.files).push_back(file);
    }
    for (const std::filesystem::path& place : reached[i]) model.shared_files.push_back(hub::stored_file(place));
  }
}

uint64_t bytes_of_files(const std::vector<StoredModel::File>& files) {
  uint64_t total = 0;
  for (const StoredModel::File& file : files) total += file.bytes;
  return total;
}

}  // namespace

uint64_t StoredModel::bytes() const { return bytes_of_files(files) + bytes_of_files(shared_files); }

uint64_t StoredModel::freed_bytes() const { return bytes_of_files(files); }

std::vector<StoredModel> list_models(const HubOptions& options) {
  std::vector<StoredModel> models;
  std::set<std::string> names;
  std::set<std::pair<std::string, std::filesystem::path>> seen;  // one folder may be named twice
  const auto add = [&](std::vector<StoredModel> found) {
    for (StoredModel& model : found) {
      std::error_code ignored;
      if (!seen.emplace(model.name, weakly_canonical(model.gguf_file, ignored)).second) continue;
      const std::string wanted = model.name;
      for (int number = 2; !names.insert(model.name).second; ++number)
        model.name = fmt::format("{}@{}", wanted, number);
      if (model.name != wanted) model.is_tagged_copy = false;  // no repository answers to that name
      models.push_back(std::move(model));
    }
  };
  add(hub::cached_models(options));
  for (const HubOptions::GgufFolder& source : options.gguf_folders) add(hub::gguf_models(source));
  for (const std::filesystem::path& folder : options.ollama_folders) add(hub::ollama_models(folder));
  find_shared_files(models);
  std::ranges::sort(models, {}, &StoredModel::name);
  return models;
}

void remove_model(const StoredModel& model, const HubOptions& options) {
  std::vector<std::filesystem::path> payloads;  // last, once our own links to them are gone
  for (const StoredModel::File& file : model.files) {
    if (hub::SharedBlobs::is_payload(options.hub_cache, file.path)) {
      payloads.push_back(file.path);
    } else {
      hub::remove_file(file.path);
    }
  }
  for (const std::filesystem::path& payload : payloads) hub::SharedBlobs::remove_if_unused(options.hub_cache, payload);
  if (model.keeper != hub::kHubKeeper) return;
  hub::RepositoryCache(options, model.name.substr(0, model.name.find_first_of(":@"))).remove_if_empty();
}

}  // namespace hunch
