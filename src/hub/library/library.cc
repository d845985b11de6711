#include <algorithm>
#include <set>

#include "base/error.h"
#include "hub/download/repository_cache.h"
#include "hub/library/shelves.h"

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
    if (!entry->is_directory(ignored)) names.push_back(entry->path().lexically_relative(folder));
  }
  std::ranges::sort(names);
  return names;
}

StoredModel::File stored_file(const std::filesystem::path& path, bool is_own) {
  std::error_code error;
  const uint64_t bytes = is_symlink(path, error) ? 0 : file_size(path, error);
  return {path, error ? 0 : bytes, is_own};
}

}  // namespace hub

uint64_t StoredModel::bytes() const {
  uint64_t total = 0;
  for (const File& file : files) total += file.bytes;
  return total;
}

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
      models.push_back(std::move(model));
    }
  };
  add(hub::cached_models(options));
  for (const HubOptions::Shelf& shelf : options.gguf_folders) add(hub::gguf_models(shelf));
  for (const std::filesystem::path& folder : options.ollama_folders) add(hub::ollama_models(folder));
  std::ranges::sort(models, {}, &StoredModel::name);
  return models;
}

void remove_model(const StoredModel& model, const HubOptions& options) {
  std::error_code error;
  for (const StoredModel::File& file : model.files) {
    if (!remove(file.path, error) && error)
      fail(ErrorKind::io, "cannot delete {}: {}", file.path.string(), error.message());
  }
  if (model.keeper != hub::kHubKeeper) return;
  const hub::RepositoryCache cache(options, model.name.substr(0, model.name.find_first_of(":@")));
  if (!hub::files_below(cache.folder() / "snapshots").empty() || !hub::files_below(cache.folder() / "blobs").empty())
    return;
  remove_all(cache.folder(), error);  // only references and empty marks are left
  if (!options.cache.empty()) remove_all(cache.receipt("any").parent_path(), error);
}

}  // namespace hunch
