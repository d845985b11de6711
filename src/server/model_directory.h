#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/model_names.h"

namespace hunch::server {

// A model on the disk that requests may name.
struct Offer {
  std::string name;
  bool is_default = false;  // under another name
  std::string version;      // changes when its file does
  // Why it cannot run, or empty. It takes a while, so it is asked once for each version, and only when it matters.
  std::function<std::string()> find_trouble;
};

// Which models a server has, under which names, and which of them run. Thread-safe.
class ModelDirectory {
 public:
  // `default_names` starts with the one that is listed. Without `search`, there is only that model.
  ModelDirectory(std::vector<std::string> default_names, std::function<std::vector<Offer>()> search);

  const std::string& default_name() const { return default_names_.front(); }
  // Of those that run, the default one first.
  std::vector<std::string> list();
  // As choose_model. Also throws a 400 for a model that does not run.
  std::string resolve(const std::string& asked);

  // The model stays out of the list until its file changes or it loads. Requests may try it again after a while.
  void note_failure(const std::string& model, const std::string& trouble);
  void note_success(const std::string& model);

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    Offer offer;
    std::optional<std::string> trouble;  // empty if it runs
    std::optional<Clock::time_point> retry_at;
  };

  // With the lock held.
  void refresh(Clock::duration staleness);
  bool runs(const std::string& model);

  const std::vector<std::string> default_names_;
  const std::function<std::vector<Offer>()> search_;

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::optional<Clock::time_point> searched_at_;
};

// "the model NAME does not load: ...", without the server's paths.
std::string load_failure(const std::string& model, const std::string& trouble);

}  // namespace hunch::server
