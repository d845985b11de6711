#include "hub/origin.h"

#include <utility>

#include "base/network_paths.h"
#include "gguf/split.h"
#include "hub/converted_cache.h"
#include "hub/digest.h"
#include "hub/download/repository_cache.h"
#include "hub/download/siblings.h"
#include "hub/files.h"
#include "hub/library/sources.h"

namespace hunch::hub {
namespace {

FileSizes gguf_files_in(const std::filesystem::path& folder) {
  constexpr int kMaxEntries = 100'000;
  FileSizes files;
  std::error_code error;
  std::filesystem::directory_iterator entry(folder, error);
  for (int count = 0; !error && entry != end(entry) && count < kMaxEntries; entry.increment(error), ++count) {
    if (entry->path().extension() == ".gguf") files[entry->path().filename().string()] = 0;
  }
  return files;
}

}  // namespace

Origin::Origin(const std::filesystem::path& gguf_file, HubOptions options) : options_(std::move(options)) {
  const std::optional<Recipe> recipe = recipe_of_copy(gguf_file);
  const bool is_gguf = !recipe || recipe->base.format == LocalModel::Format::gguf;
  const std::filesystem::path source = full_path(recipe ? recipe->base.path : gguf_file);
  folder_ = is_gguf || !source.has_filename() ? source.parent_path() : source;
  for (std::filesystem::path place = folder_; place.has_relative_path(); place = place.parent_path()) {
    const std::filesystem::path snapshots = place.parent_path();
    const std::optional<std::string> repository = RepositoryCache::repository_in(snapshots.parent_path());
    if (!repository || snapshots.filename() != "snapshots" || !is_digest(place.filename().string())) continue;
    repository_ = *repository;
    commit_ = place.filename().string();
    folder_ = place;
    options_.hub_cache = snapshots.parent_path().parent_path();
    break;
  }
  if (is_gguf) file_ = gguf::split_parts(source.lexically_relative(folder_).generic_string())[0];
}

bool Origin::is_ollamas() const { return folder_.filename() == "blobs" && file_.starts_with("sha256-"); }

std::vector<std::string> Origin::names() const {
  if (!is_ollamas()) return {file_.empty() && repository_.empty() ? folder_.filename().string() : file_, repository_};
  std::vector<std::string> names;
  for (const StoredModel& model : ollama_models(folder_.parent_path())) {
    if (model.gguf_file.filename() == file_) names.push_back(model.name);
  }
  return names;
}

FileSizes Origin::listed_files() const {
  if (repository_.empty()) return gguf_files_in(folder_);
  FileSizes files = RepositoryCache(options_, repository_).gguf_listing(commit_).value_or(FileSizes());
  for (const std::string& name : files_below(folder_)) files.try_emplace(name, 0);
  return files;
}

std::vector<std::string> Origin::neighbours() const {
  std::vector<std::string> names;
  for (const auto& [name, bytes] : listed_files()) names.push_back(name);
  return names;
}

std::vector<Origin::Drafter> Origin::drafters() const {
  FileSizes files = listed_files();
  Neighbourhood around{.model = file_, .is_one_models = !repository_.empty() || file_.empty()};
  for (auto& [name, bytes] : files) {
    const std::optional<FileState> state = is_file(folder_ / name) ? FileState::of(folder_ / name) : std::nullopt;
    if (state) bytes = state->size;
    if (state) around.on_disk.insert(name);
    if (state || bytes > 0) around.names.push_back(name);
  }
  std::vector<Drafter> drafters;
  for (const std::string& name : drafters_beside(around))
    drafters.push_back({name, files[name], around.on_disk.contains(name)});
  return drafters;
}

// Repositories of safetensors hardly ever have drafters, which is not worth a request.
bool Origin::lacks_listing() const {
  return !repository_.empty() && !file_.empty() && !options_.cache.empty() &&
         !RepositoryCache(options_, repository_).gguf_listing(commit_);
}

void Origin::fetch_listing(const Reporter& reporter) const {
  HttpClient http(options_, reporter);
  http.set_patient(false);
  Listing listing{commit_};
  try {
    listing = list_repository(http, repository_, commit_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::not_found) throw;  // the commit is gone, and its drafters with it
  }
  RepositoryCache(options_, repository_).keep_gguf_listing(listing);
}

}  // namespace hunch::hub
