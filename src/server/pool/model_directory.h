#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/pool/model_card.h"
#include "server/pool/model_names.h"

namespace hunch::server {

// A model on the disk that requests may name.
struct AvailableModel {
  std::string name;
  bool is_default = false;  // it is the default model, under another name
  std::string version;      // changes when its file does
  // Says why the model cannot run, or returns "". It is slow, so it is called once for each version, and only at need.
  std::function<std::string()> find_trouble;
  std::function<ModelCard()> read_card;  // likewise
};

// Which models a server has, under which names, and which of them run. Thread-safe.
class ModelDirectory {
 public:
  // `default_names` are the default model's, with the listed name first. Without `search`, there is no other model.
  ModelDirectory(std::vector<std::string> default_names, std::function<std::vector<AvailableModel>()> search);

  const std::string& default_name() const { return default_names_.front(); }
  // The names of the models that can run, the default one first.
  std::vector<std::string> list();
  // The listed name that a request means, by choose_model (model_names.h). Also throws a 400 for a model that does not
  // run.
  std::string resolve(const std::string& asked);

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
  };

  // With the lock held.
  void refresh(Clock::duration staleness);
  std::vector<ModelName> all_names() const;
  bool can_run(const std::string& model);

  const std::vector<std::string> default_names_;
  const std::function<std::vector<AvailableModel>()> search_;

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::optional<Clock::time_point> searched_at_;
};

// "the model NAME does not load: ...", without the server's paths.
std::string load_failure(const std::string& model, const std::string& error);

}  // namespace hunch::server
