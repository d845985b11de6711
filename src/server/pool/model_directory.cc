#include "server/pool/model_directory.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "server/refusal.h"

namespace hunch::server {
namespace {

// A load may unload other models, so a client that repeats its request must not cause one each time.
constexpr auto kPauseAfterFailedLoad = std::chrono::seconds(30);
constexpr std::string_view kGoneVersion = "gone";

}  // namespace

ModelDirectory::ModelDirectory(std::vector<std::string> default_names,
                               std::function<std::vector<AvailableModel>()> search)
    : default_names_(std::move(default_names)), search_(std::move(search)) {}

std::vector<std::string> ModelDirectory::list() {
  const std::lock_guard lock(mutex_);
  refresh(std::chrono::seconds(1));
  std::vector<std::string> names = {default_name()};
  for (const auto& [name, entry] : entries_) {
    if (!entry.model.is_default && can_run(name)) names.push_back(name);
  }
  return names;
}

std::string ModelDirectory::resolve(const std::string& asked) {
  if (asked.empty() || !search_ || std::ranges::count(default_names_, asked) > 0) return default_name();
  const std::lock_guard lock(mutex_);
  // Clients that always send a name of their own must not cause a search of the disk each time.
  refresh(std::chrono::seconds(is_placeholder(asked) ? 10 : 1));
  std::string model = choose_model(asked, all_names(), [this](const std::string& name) { return can_run(name); });
  if (can_run(model)) return model;
  const Entry& entry = entries_.at(model);
  if (entry.retry_at && Clock::now() >= *entry.retry_at) return model;
  throw Refusal(400, load_failure(model, entry.error.value_or("")));
}

bool ModelDirectory::has_name(const std::string& asked) {
  if (std::ranges::count(default_names_, asked) > 0) return true;
  const std::lock_guard lock(mutex_);
  refresh(std::chrono::seconds(1));
  return std::ranges::any_of(models_meant_by(asked, all_names()), [this](const std::string& model) {
    return model == default_name() || entries_.at(model).model.version != kGoneVersion;
  });
}

std::shared_ptr<const ModelCard> ModelDirectory::card(const std::string& model) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(model);
  if (!entry.card)
    entry.card = std::make_shared<ModelCard>(entry.model.read_card ? entry.model.read_card() : ModelCard());
  return entry.card;
}

void ModelDirectory::note_change() {
  const std::lock_guard lock(mutex_);
  searched_at_.reset();
}

void ModelDirectory::note_failure(const std::string& model, const std::string& error) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(model);
  if (entry == entries_.end()) return;
  entry->second.error = error;
  entry->second.retry_at = Clock::now() + kPauseAfterFailedLoad;
}

void ModelDirectory::note_success(const std::string& model) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = entries_.find(model); entry != entries_.end()) entry->second.error = "";
}

void ModelDirectory::refresh(Clock::duration staleness) {
  if (!search_ || (searched_at_ && Clock::now() - *searched_at_ < staleness)) return;
  std::map<std::string, Entry> fresh;
  for (AvailableModel& model : search_()) {
    if (std::ranges::count(default_names_, model.name) > 0) continue;
    const auto known = entries_.find(model.name);
    Entry& entry = fresh[model.name];
    if (known != entries_.end() && known->second.model.version == model.version) entry = known->second;
    entry.model = std::move(model);
  }
  // A deleted model keeps its entry. Otherwise its name would be unknown, and the default model could answer to it.
  for (const auto& [name, entry] : entries_) {
    fresh.try_emplace(name,
                      Entry{{name, entry.model.is_default, std::string(kGoneVersion)}, "it is no longer on the disk"});
  }
  entries_ = std::move(fresh);
  searched_at_ = Clock::now();
}

std::vector<ModelName> ModelDirectory::all_names() const {
  std::vector<ModelName> names;
  names.reserve(default_names_.size() + entries_.size());
  for (const std::string& name : default_names_) names.push_back({name, default_name()});
  for (const auto& [name, entry] : entries_) names.push_back({name, entry.model.is_default ? default_name() : name});
  return names;
}

bool ModelDirectory::can_run(const std::string& model) {
  if (model == default_name()) return true;
  Entry& entry = entries_.at(model);
  if (!entry.error) entry.error = entry.model.find_trouble();
  return entry.error->empty();
}

std::string load_failure(const std::string& model, const std::string& error) {
  return fmt::format("the model {} does not load: {}", model, without_paths(error));
}

}  // namespace hunch::server
