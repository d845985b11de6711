#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/pool/model_card.h"
#include "server/pool/model_names.h"
#include "server/refusal.h"

namespace hunch::server {

struct FoundPurpose {
  Purpose purpose = Purpose::generation;
  bool is_certain = false;  // it is only a guess until the model has been converted
  bool sees_images = false;
};

// A model on the disk that requests may name.
struct AvailableModel {
  std::string name;
  std::string alias_of;  // the listed name of a default model, if this is another name for that
  std::string version;   // changes when its file does
  // Says why the model cannot run, or returns "". It is slow, so it is called only at need, and once for each version,
  // or again after a while if it finds trouble.
  std::function<std::string()> find_trouble;
  std::function<ModelCard()> read_card;        // called once for each version
  std::function<FoundPurpose()> find_purpose;  // likewise
};

// Which models a server has, under which names, and which of them run. Thread-safe.
class ModelDirectory {
 public:
  // `default_names` are the default model's, with the listed name first. `by_purpose` has that model, and those that
  // are the default for other purposes, which `search` must list. Without `search`, there is no other model.
  // Trouble expires, since what a model needs of the memory budget changes with a GPU's verdict and its free memory.
  ModelDirectory(std::vector<std::string> default_names, std::map<Purpose, std::string> by_purpose,
                 std::function<std::vector<AvailableModel>()> search,
                 std::chrono::seconds life_of_trouble = std::chrono::minutes(1));

  const std::string& default_name() const { return default_names_.front(); }
  bool is_default_for_a_purpose(const std::string& model) const;
  // The names and purposes of the models that can run, the default one first.
  std::vector<std::pair<std::string, FoundPurpose>> list();
  // The listed name that a request means, by choose_model (model_names.h). Also throws a 400 for a model that does not
  // run, or that is known to have another purpose.
  std::string resolve(const std::string& asked, std::optional<Purpose> purpose);

  // As Catalog's. The default model has no card here.
  bool has_name(const std::string& asked);
  std::shared_ptr<const ModelCard> card(const std::string& model);

  // The next call searches the disk, however recent the last search is.
  void note_change();
  // The model stays out of the list until its file changes or it loads. Requests may try it again after a while.
  void note_failure(const std::string& model, const std::string& error);
  void note_success(const std::string& model);

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    AvailableModel model;
    std::optional<std::string> error;           // why it cannot run: unset until that is checked, and "" if it can
    std::optional<Clock::time_point> retry_at;  // after a failed load
    std::shared_ptr<const ModelCard> card;      // null until it is asked for
    std::optional<FoundPurpose> purpose;        // likewise
    std::optional<Clock::time_point> error_expires_at;  // if `find_trouble` gave it
  };

  // With the lock held.
  void refresh(Clock::duration staleness);
  std::vector<ModelName> all_names() const;
  bool can_run(const std::string& model);
  FoundPurpose purpose_of_listed(const std::string& model);
  bool serves(const std::string& model, Purpose purpose);
  std::string choose(const std::string& asked, Purpose purpose);
  Refusal no_model_for(const std::string& asked, Purpose purpose);

  const std::vector<std::string> default_names_;
  const std::map<Purpose, std::string> by_purpose_;
  const Purpose default_purpose_;
  const std::function<std::vector<AvailableModel>()> search_;
  const std::chrono::seconds life_of_trouble_;

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::optional<Clock::time_point> searched_at_;
};

// "the model NAME does not load: ...", without the server's paths.
std::string load_failure(const std::string& model, const std::string& error);

}  // namespace hunch::server
