#include "server/pool/model_directory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "server/pool/purposes.h"

namespace hunch::server {
namespace {

// A load may unload other models, so a client that repeats its request must not cause one each time.
constexpr auto kPauseAfterFailedLoad = std::chrono::seconds(30);
constexpr std::string_view kGoneVersion = "gone";

}  // namespace

ModelDirectory::ModelDirectory(std::vector<std::string> default_names, std::map<Purpose, std::string> by_purpose,
                               std::function<std::vector<AvailableModel>()> search,
                               std::chrono::seconds life_of_trouble)
    : default_names_(std::move(default_names)),
      by_purpose_(std::move(by_purpose)),
      default_purpose_(
          std::ranges::find_if(by_purpose_, [this](const auto& row) { return row.second == default_name(); })->first),
      search_(std::move(search)),
      life_of_trouble_(life_of_trouble) {}

bool ModelDirectory::is_default_for_a_purpose(const std::string& model) const {
  return std::ranges::any_of(by_purpose_, [&](const auto& row) { return row.second == model; });
}

std::vector<std::pair<std::string, FoundPurpose>> ModelDirectory::list() {
  const std::lock_guard lock(mutex_);
  refresh(std::chrono::seconds(1));
  std::vector<std::pair<std::string, FoundPurpose>> models = {{default_name(), purpose_of_listed(default_name())}};
  for (const auto& [name, entry] : entries_) {
    if (entry.model.alias_of.empty() && can_run(name)) models.emplace_back(name, purpose_of_listed(name));
  }
  return models;
}

std::string ModelDirectory::choose(const std::string& asked, Purpose purpose) {
  std::vector<ModelName> names = all_names();
  const auto fallback = by_purpose_.find(purpose);
  // Vectors are stored, and those of two models cannot be compared. So a name that may be another embedding model's
  // never gets the default one, and what lies on the disk never decides which is the default.
  const bool may_fall_back =
      fallback != by_purpose_.end() && (purpose != Purpose::embedding || asked.empty() || is_placeholder(asked));
  if (!may_fall_back && (asked.empty() || models_meant_by(asked, names).empty())) throw no_model_for(asked, purpose);
  if (fallback != by_purpose_.end()) {
    if (asked.empty()) return fallback->second;
    std::stable_partition(names.begin(), names.end(),
                          [&](const ModelName& name) { return name.model == fallback->second; });
  }
  return choose_model(asked, names, [&](const std::string& name) { return serves(name, purpose); });
}

Refusal ModelDirectory::no_model_for(const std::string& asked, Purpose purpose) {
  constexpr size_t kMostChoices = 8, kMostQuotedBytes = 200;
  std::vector<std::string> choices;
  for (const auto& [name, model] : all_names()) {
    if (name == model && choices.size() < kMostChoices && serves(name, purpose)) choices.push_back(name);
  }
  const PurposeWords& words = words_for(purpose);
  const std::string start = fmt::format("start the server with {} MODEL", words.flag);
  if (choices.empty()) return {400, fmt::format("this server has no {}: {}", words.noun, start)};
  if (asked.empty() || is_placeholder(asked)) {
    return {400, fmt::format("this server has no default {}: set 'model' to {}, or {}", words.noun,
                             fmt::join(choices, " or "), start)};
  }
  return {404, fmt::format("there is no {} '{}'{}: set 'model' to {}", words.noun, asked.substr(0, kMostQuotedBytes),
                           purpose == Purpose::embedding ? ", and another's vectors would not match its own" : "",
                           fmt::join(choices, " or "))};
}

std::string ModelDirectory::resolve(const std::string& asked, std::optional<Purpose> purpose) {
  const Purpose wanted = purpose.value_or(default_purpose_);
  if (wanted == default_purpose_ && (asked.empty() || std::ranges::count(default_names_, asked) > 0))
    return default_name();
  const std::lock_guard lock(mutex_);
  // Clients that always send a name of their own must not cause a search of the disk each time.
  refresh(std::chrono::seconds(asked.empty() || is_placeholder(asked) ? 10 : 1));
  std::string model = choose(asked, wanted);
  // Before it is loaded, which could unload another in vain.
  if (const FoundPurpose own = purpose_of_listed(model); purpose && own.is_certain)
    expect_purpose(model, own.purpose, wanted);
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
  entry->second.error_expires_at.reset();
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
                      Entry{{name, entry.model.alias_of, std::string(kGoneVersion)}, "it is no longer on the disk"});
  }
  entries_ = std::move(fresh);
  searched_at_ = Clock::now();
}

std::vector<ModelName> ModelDirectory::all_names() const {
  std::vector<ModelName> names;
  names.reserve(default_names_.size() + entries_.size());
  for (const std::string& name : default_names_) names.push_back({name, default_name()});
  for (const auto& [name, entry] : entries_)
    names.push_back({name, entry.model.alias_of.empty() ? name : entry.model.alias_of});
  return names;
}

bool ModelDirectory::can_run(const std::string& model) {
  if (model == default_name()) return true;
  Entry& entry = entries_.at(model);
  if (!entry.error || (!entry.error->empty() && entry.error_expires_at && Clock::now() >= *entry.error_expires_at)) {
    entry.error = entry.model.find_trouble();
    entry.error_expires_at = Clock::now() + life_of_trouble_;
  }
  return entry.error->empty();
}

FoundPurpose ModelDirectory::purpose_of_listed(const std::string& model) {
  if (model == default_name()) return {default_purpose_, true};
  Entry& entry = entries_.at(model);
  if (!entry.purpose) entry.purpose = entry.model.find_purpose ? entry.model.find_purpose() : FoundPurpose();
  return *entry.purpose;
}

bool ModelDirectory::serves(const std::string& model, Purpose purpose) {
  return purpose_of_listed(model).purpose == purpose && can_run(model);
}

std::string load_failure(const std::string& model, const std::string& error) {
  return fmt::format("the model {} does not load: {}", model, without_paths(error));
}

}  // namespace hunch::server
