#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "server/catalog.h"
#include "server/loaded_model.h"
#include "server/memory/budget.h"
#include "server/model_directory.h"
#include "server/tenant_counts.h"

namespace hunch::server {

struct PoolOptions {
  std::optional<uint64_t> memory_budget;  // for all models together
  int most_loaded = 4;
  bool is_on_device = false;  // where a model's plan depends on what the others have left
  // How long an unused model stays. Without a limit, it stays until its memory is needed.
  std::optional<std::chrono::seconds> idle_limit;
  std::optional<std::chrono::seconds> default_idle_limit;

  // Requests may borrow from the first so many bytes of the models' budget, and the caches then make way.
  std::shared_ptr<MemoryBudget> request_memory;
  uint64_t lendable_budget = UINT64_MAX;

  std::vector<std::string> aliases;  // of the default model
  // The models on the disk. Called from any thread, but one at a time.
  std::function<std::vector<Offer>()> search;
  // Gets the name of one of those. These two are called from the pool's thread, for each load.
  std::function<Recipe(const std::string& name)> open;
  std::function<Recipe()> reopen_default;
  std::function<void(std::string_view line)> log;
};

// Loads models as requests name them, on a thread of its own, and divides the memory among them. Models wait for room
// in order of arrival. To make room, an idle model goes first; otherwise a busy one takes no more requests until it is
// idle, but for a few from keys that have no others, so that one key's backlog does not hold them up.
class ModelPool final : public Catalog {
 public:
  // Loads the default model, and throws if that fails.
  ModelPool(const Recipe& first, PoolOptions options);
  ~ModelPool() override;

  std::vector<Listing> list() override;
  std::string resolve(const std::string& name) override { return directory_.resolve(name); }
  void claim(Claim claim) override;
  bool has_outage() const override;
  std::string metrics() const override { return commons_.metrics.text(); }

  Listing default_listing() const;
  // Fails the requests that the models are running, and refuses new ones. Waits for the present passes.
  void fail_requests();
  // Fails all unfinished requests. Throws as Engine::save. Nothing else may be called from then on.
  void stop_and_save();

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    Listing listing;
    std::unique_ptr<LoadedModel> loaded;  // which only the pool's thread replaces
    uint64_t fixed_bytes = 0;             // beside its caches
    uint64_t least_cache = 0;
    int leases = 0;
    bool is_leaving = false;
    int requests_allowed_while_leaving = 0;
    bool is_held = false;
    Clock::time_point used_at;
  };
  using Lock = std::unique_lock<std::mutex>;

  // With the lock held. Those that take it may let go of it for a while.
  Lease lease(Slot& slot, bool is_use = true);
  void enqueue(Claim claim, int others);
  std::vector<Slot*> loaded_slots();
  void serve_oldest(Lock& lock);
  void refuse_claims(const std::string& model, const std::exception& error, Lock& lock);
  void tend_models(Lock& lock);
  void hand_over(Slot& slot, Lock& lock);
  // These two return false if nobody waits for the model any more.
  bool load(Slot& slot, const Recipe& recipe, Lock& lock);
  bool make_room(const std::string& model, uint64_t bytes, Lock& lock);
  void unload(Slot& slot, std::string_view reason, Lock& lock);
  void divide_memory(uint64_t reserved, Lock& lock);
  // Returns what the requests have borrowed.
  uint64_t lend_memory(uint64_t reserved);
  void watch_memory(Lock& lock);
  std::list<Claim> take_claims(const std::string& model);

  bool is_default(const std::string& model) const { return model == directory_.default_name(); }
  void run();
  void stop();
  void log(const std::string& line) const;

  const PoolOptions options_;
  ModelDirectory directory_;
  Commons commons_;
  TenantCounts tenants_;
  uint64_t borrowed_ = 0;  // by requests, when the memory was last divided

  mutable std::mutex mutex_;                       // guards the four below
  std::shared_ptr<const SleepingModel> sleeping_;  // the default one
  std::map<std::string, Slot> slots_;
  std::list<Claim> waiting_;
  bool stops_ = false;

  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace hunch::server
