#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "server/memory/budget.h"
#include "server/pool/catalog.h"
#include "server/pool/loaded_model.h"
#include "server/pool/model_directory.h"
#include "server/pool/model_store.h"
#include "server/pool/tenant_counts.h"

namespace hunch::server {

struct PoolOptions {
  std::optional<uint64_t> memory_budget;  // for all models together
  int most_loaded = 4;                    // of each purpose
  int most_on_device = 1;                 // of any purpose, since a GPU's plan takes all of its memory
  // How long an unused model stays. Without a limit, it stays until its memory is needed.
  std::optional<std::chrono::seconds> idle_limit;
  std::optional<std::chrono::seconds> default_idle_limit;
  bool obeys_keep_alive = true;  // off when stages hold the model

  // The memory for reading requests and writing replies. It may borrow what the models leave unused of the first
  // `lendable_budget` bytes of their budget, and the KV caches then shrink.
  std::shared_ptr<MemoryBudget> request_memory;
  uint64_t lendable_budget = UINT64_MAX;
  uint64_t swap_bytes = 0;  // the part of `memory_budget` that is not RAM, and so no place for cached experts

  std::vector<std::string> aliases;  // of the default model
  // The default models for other purposes, which `search` lists and `open` opens. They load at the start.
  std::map<Purpose, std::string> other_defaults;
  // Lists the models on the disk. Called from any thread, but one at a time.
  std::function<std::vector<AvailableModel>()> search;
  // Open a model that `search` has listed, or the default one. The pool's thread calls them for each load.
  std::function<ModelConfig(const std::string& name)> open;
  std::function<ModelConfig()> reopen_default;
  std::optional<ModelStore::Actions> store;  // if clients may download and delete models
  std::function<void(std::string_view line)> log;
};

// Loads models as requests name them, on a thread of its own, and divides the memory among them. Models wait for room
// in order of arrival. To make room, an idle model is unloaded. If none is idle, a busy one is drained: it takes no new
// requests, except a few from API keys that have no others, so that one key's backlog does not hold those up.
class ModelPool final : public Catalog {
 public:
  // Loads the default models, and throws if that fails.
  ModelPool(const ModelConfig& first, PoolOptions options);
  ~ModelPool() override;

  std::vector<Listing> list() override;
  std::string resolve(const std::string& name, std::optional<Purpose> purpose) override {
    return directory_.resolve(name, purpose);
  }
  void claim(Claim claim) override;
  bool has_name(const std::string& name) override { return directory_.has_name(name); }
  std::shared_ptr<const ModelCard> card(const std::string& model) override;
  void release(const std::string& model, const std::string& tenant) override;
  ModelStore* store() override { return store_ ? &*store_ : nullptr; }
  std::vector<RunningModel> running() const override;
  bool has_outage() const override;
  std::string metrics() const override { return shared_.metrics.text(); }

  Listing default_listing() const;
  // Fails the requests that the models are running, and refuses new ones. Waits for the passes under way.
  void fail_requests();
  // Fails all unfinished requests. Throws as Engine::save. Nothing else may be called from then on.
  void stop_and_save();

 private:
  using Clock = std::chrono::steady_clock;

  // A model that has been asked for, whether or not it is loaded.
  struct Entry {
    Listing listing;
    std::shared_ptr<const ModelCard> card;
    std::unique_ptr<LoadedModel> loaded;  // only the pool's thread replaces it
    uint64_t fixed_bytes = 0;             // its weights and scratch memory
    uint64_t device_bytes = 0;            // of the weights that a GPU holds
    uint64_t least_cache = 0;             // the bytes of KV cache that it is always granted
    bool reads_experts = false;           // on demand, into a cache that fills whatever memory it is granted
    bool is_on_device = false;
    int leases = 0;            // requests that keep it loaded
    bool is_draining = false;  // it is to be unloaded once its requests have ended
    int requests_allowed_while_draining = 0;
    bool is_paused = false;  // so that another model's long request has the memory
    Clock::time_point used_at;
    // Of each tenant that has used it since it was loaded. The longest counts, so that none unloads another's model.
    std::map<std::string, KeepAlive> keep_alive;
  };
  using Lock = std::unique_lock<std::mutex>;

  // All of these need the lock held. Those that are passed the lock may release it for a while.
  Lease lease(Entry& entry, bool is_use = true);
  void note_keep_alive(Entry& entry, const Claim& claim) const;
  KeepAlive idle_limit(const Entry& entry) const;  // the server's own
  KeepAlive time_left(const Entry& entry) const;
  bool has_expired(const Entry& entry) const;
  // Whether it still reads experts from a file that has changed, and so must be loaded again.
  static bool is_stale(const Entry& entry);
  // `others` is the number of unfinished choices of the claim's key, but for the claim's first.
  void enqueue(Claim claim, int others);
  // In the order in which to unload them: the idle first, and then by their last use.
  std::vector<Entry*> loaded_entries();
  void serve_oldest(Lock& lock);
  void refuse_claims(const std::string& model, const std::exception& error, Lock& lock);
  // While no request waits: unloads idle models, enforces the budget, and sleeps for a moment.
  void maintain(Lock& lock);
  void grant_leases(Entry& entry, Lock& lock);
  // These two return false if nobody waits for the model any more, and `load` also if it must be opened again.
  bool load(Entry& entry, const ModelConfig& config, Lock& lock);
  bool make_room(const ModelConfig& config, bool is_for_device, uint64_t bytes, Lock& lock);
  void unload(Entry& entry, std::string_view reason, Lock& lock);
  // `reserved` bytes of the budget are set aside for a model that is about to load.
  void divide_memory(uint64_t reserved, Lock& lock);
  // Offers unused memory to `request_memory`, and returns how much that has borrowed.
  uint64_t lend_memory(uint64_t reserved);
  void enforce_budget(Lock& lock);
  // By how much the KV caches have outgrown their shares. 0 unless a model's cached experts would give way for that.
  uint64_t overrun();
  std::list<Claim> take_claims(const std::string& model);

  bool is_default(const std::string& model) const { return model == directory_.default_name(); }
  void run();
  void stop();
  void log(const std::string& line) const;

  const PoolOptions options_;
  ModelDirectory directory_;
  std::optional<ModelStore> store_;  // after the directory, which its thread calls
  SharedResources shared_;
  TenantCounts tenants_;
  // When the memory was last divided: what `request_memory` had borrowed, a model's share beyond its least KV cache,
  // and by how much the models had outgrown that.
  uint64_t borrowed_ = 0;
  uint64_t share_ = 0;
  uint64_t overrun_ = 0;

  mutable std::mutex mutex_;                       // guards the four below
  std::shared_ptr<const SleepingModel> sleeping_;  // stands in for the default model while it is unloaded
  std::map<std::string, Entry> entries_;
  std::list<Claim> waiting_;
  bool is_stopping_ = false;

  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace hunch::server
