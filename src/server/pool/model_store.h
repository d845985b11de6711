#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "hunch/types.h"
#include "server/http/workers.h"
#include "server/pool/model_directory.h"
#include "server/refusal.h"

namespace hunch::server {

// Downloads and deletes models for clients. Thread-safe.
class ModelStore {
 public:
  // They take a name as a client gave it, and may throw.
  struct Actions {
    std::function<void(const std::string& name, const Reporter& reporter)> pull;
    std::function<std::string(const std::string& name)> remove;  // returns the name that it was listed under
  };
  using OnEnd = std::function<void(const std::optional<Refusal>& failure)>;

  // The directory hears of each change, and outlives the store.
  ModelStore(Actions actions, ModelDirectory& directory) : actions_(std::move(actions)), directory_(directory) {}

  // Downloads run one at a time on a thread of their own, which calls `reporter` and `on_end`. Throws a 503 if too many
  // are waiting.
  void pull(const std::string& name, const Reporter& reporter, const OnEnd& on_end);
  std::string remove(const std::string& name);

 private:
  std::optional<Refusal> try_pull(const std::string& name, const Reporter& reporter) const;

  const Actions actions_;
  ModelDirectory& directory_;
  std::once_flag started_;
  std::optional<Workers> downloads_;  // from the first pull on
};

}  // namespace hunch::server
