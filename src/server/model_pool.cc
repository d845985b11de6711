#include "server/model_pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <new>

#include "base/stopwatch.h"
#include "base/system.h"
#include "hunch/info.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

using namespace std::chrono_literals;

// A model loads only if the memory also holds a cache of so many tokens for it.
constexpr int kLeastContext = 2048;
// With several models, one key could otherwise take all 512 places of the transport.
constexpr int kMaxRequestsOfAKey = 448;
constexpr int kRequestsAllowedWhileLeaving = 32;

// Lets go of a lock for as long as it lasts.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  ~Unlocked() { lock_.lock(); }
  Unlocked(const Unlocked&) = delete;

 private:
  std::unique_lock<std::mutex>& lock_;
};

std::vector<std::string> with_first(const std::string& first, std::vector<std::string> others) {
  others.insert(others.begin(), first);
  return others;
}

MemoryNeeds least_needs(const Recipe& recipe) {
  EngineOptions options = recipe.engine;
  options.context = std::min(options.context > 0 ? options.context : recipe.model.context_length(), kLeastContext);
  return describe(recipe.model, options).memory;
}

}  // namespace

ModelPool::ModelPool(const Recipe& first, PoolOptions options)
    : options_(std::move(options)), directory_(with_first(first.settings.name, options_.aliases), options_.search) {
  commons_.log = options_.log;
  Lock lock(mutex_);
  load(slots_[first.settings.name], first, lock);
  thread_ = std::thread([this] { run(); });
}

ModelPool::~ModelPool() {
  stop();
  for (auto& [name, slot] : slots_) slot.loaded.reset();  // while their requests can still return their leases
}

void ModelPool::fail_requests() {
  Lock lock(mutex_);
  stops_ = true;
  for (Slot* slot : loaded_slots()) slot->loaded->service().start_stopping();
  const auto has_stopped = [](const Slot* slot) { return slot->loaded->service().has_stopped(); };
  while (!std::ranges::all_of(loaded_slots(), has_stopped)) changed_.wait_for(lock, 10ms);
}

void ModelPool::stop() {
  {
    const Lock lock(mutex_);
    stops_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void ModelPool::stop_and_save() {
  stop();
  for (auto& [name, slot] : slots_) {
    if (slot.loaded) slot.loaded->stop_and_save();
  }
}

void ModelPool::log(const std::string& line) const {
  if (options_.log) options_.log(line);
}

std::vector<Listing> ModelPool::list() {
  const std::vector<std::string> names = directory_.list();
  const Lock lock(mutex_);
  std::vector<Listing> listings;
  for (const std::string& name : names) {
    const auto slot = slots_.find(name);
    listings.push_back(slot != slots_.end() && slot->second.listing.context > 0 ? slot->second.listing : Listing{name});
  }
  return listings;
}

Listing ModelPool::default_listing() const {
  const Lock lock(mutex_);
  return slots_.at(directory_.default_name()).listing;
}

bool ModelPool::has_outage() const {
  const Lock lock(mutex_);
  const Slot& slot = slots_.at(directory_.default_name());
  return slot.loaded && !slot.loaded->served().generator.status().outage.empty();
}

Lease ModelPool::lease(Slot& slot, bool is_use) {
  struct Holder {
    Holder(ModelPool& owner, Slot& held, bool counts_as_use) : pool(owner), slot(held), is_use(counts_as_use) {
      ++slot.leases;
    }
    ~Holder() {
      const Lock lock(pool.mutex_);
      --slot.leases;
      if (is_use) slot.used_at = Clock::now();
      if (slot.is_leaving || !pool.waiting_.empty()) pool.changed_.notify_all();
    }

    ModelPool& pool;
    Slot& slot;
    bool is_use;
  };
  return {std::make_shared<Holder>(*this, slot, is_use), &slot.loaded->served()};
}

void ModelPool::claim(Claim claim) {
  claim.model = directory_.resolve(claim.model);
  const TenantCounts::Ticket ticket = tenants_.draw(claim.tenant);
  claim.on_ready = [on_ready = std::move(claim.on_ready), hold = ticket.hold](const Lease& model) {
    on_ready({std::make_shared<std::pair<Lease, std::shared_ptr<void>>>(model, hold), model.get()});
  };

  Lock lock(mutex_);
  if (stops_) throw Refusal::shutdown();
  Slot& slot = slots_[claim.model];
  if (slots_.size() > 1 && ticket.others >= kMaxRequestsOfAKey)
    throw Refusal(503, fmt::format("this key has {} requests already, which is its limit", kMaxRequestsOfAKey));
  Lease ready;
  if (slot.loaded &&
      (!slot.is_leaving || claim.only_looks || (ticket.others == 0 && slot.requests_allowed_while_leaving-- > 0))) {
    ready = lease(slot, !claim.only_looks);
  } else if (claim.only_looks && is_default(claim.model)) {
    ready = Lease(sleeping_, &sleeping_->served());
  } else {
    return enqueue(std::move(claim), ticket.others);
  }
  lock.unlock();
  claim.on_ready(ready);
}

void ModelPool::enqueue(Claim claim, int others) {
  if (waiting_.size() >= kMaxQueued + (others < kFewRequests ? kReservedPlaces : 0))
    throw Refusal(503,
                  fmt::format("the server is at its limit of {} requests that wait for a model to load", kMaxQueued));
  waiting_.push_back(std::move(claim));
  changed_.notify_all();
}

std::vector<ModelPool::Slot*> ModelPool::loaded_slots() {
  std::vector<Slot*> slots;
  for (auto& [name, slot] : slots_) {
    if (slot.loaded) slots.push_back(&slot);
  }
  // The best to unload first.
  std::ranges::sort(slots, {}, [](const Slot* slot) { return std::pair(slot->leases > 0, slot->used_at); });
  return slots;
}

std::list<Claim> ModelPool::take_claims(const std::string& model) {
  std::list<Claim> claims;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    if (const auto claim = next++; claim->model == model) claims.splice(claims.end(), waiting_, claim);
  }
  return claims;
}

void ModelPool::run() {
  Lock lock(mutex_);
  while (!stops_) {
    try {
      waiting_.remove_if([](const Claim& claim) { return claim.is_gone(); });
      waiting_.empty() ? tend_models(lock) : serve_oldest(lock);
    } catch (const std::bad_alloc&) {
      changed_.wait_for(lock, 100ms);  // and then it tries again
    }
  }
}

void ModelPool::tend_models(Lock& lock) {
  for (Slot* slot : loaded_slots()) {
    const auto& limit = is_default(slot->listing.name) ? options_.default_idle_limit : options_.idle_limit;
    if (!limit || slot->leases > 0 || Clock::now() - slot->used_at < *limit) continue;
    unload(*slot, "it is idle", lock);
    divide_memory(0, lock);
  }
  watch_memory(lock);
  if (lend_memory(0) != borrowed_) divide_memory(0, lock);
  changed_.wait_for(lock, loaded_slots().size() > 1 || borrowed_ > 0 ? 100ms : 1s,
                    [&] { return stops_ || !waiting_.empty(); });
}

void ModelPool::serve_oldest(Lock& lock) {
  const std::string name = waiting_.front().model;
  Slot& slot = slots_[name];
  if (slot.loaded) return hand_over(slot, lock);
  try {
    std::optional<Recipe> recipe;
    {
      const Unlocked unlocked(lock);
      recipe.emplace(is_default(name) ? options_.reopen_default() : options_.open(name));
    }
    const Stopwatch watch;
    if (!load(slot, *recipe, lock)) return divide_memory(0, lock);
    log(fmt::format("Loaded {} in {:.1f} s, with a context of {} tokens", name, watch.milliseconds() / 1000,
                    slot.listing.context));
    const Unlocked unlocked(lock);
    directory_.note_success(name);
  } catch (const std::exception& error) {
    refuse_claims(name, error, lock);
    return divide_memory(0, lock);
  }
  hand_over(slot, lock);
}

// It is the request's fault if it named a model that cannot run, and could name another.
void ModelPool::refuse_claims(const std::string& model, const std::exception& error, Lock& lock) {
  log(fmt::format("The model {} does not load: {}", model, error.what()));
  const bool blames_model = !stops_ && !is_default(model) && dynamic_cast<const std::bad_alloc*>(&error) == nullptr;
  const std::list<Claim> claims = take_claims(model);
  const Unlocked unlocked(lock);
  if (blames_model) directory_.note_failure(model, error.what());
  for (const Claim& claim : claims)
    claim.on_error(Refusal(blames_model ? 400 : 503, load_failure(model, error.what())));
}

void ModelPool::hand_over(Slot& slot, Lock& lock) {
  std::list<Claim> claims = take_claims(slot.listing.name);
  Lease taken = lease(slot);
  const Unlocked unlocked(lock);
  const Lease ready = std::move(taken);  // so that it ends first, since its end takes the lock
  for (; !claims.empty(); claims.pop_front()) claims.front().on_ready(ready);
}

bool ModelPool::load(Slot& slot, const Recipe& recipe, Lock& lock) {
  if (options_.is_on_device && !make_room(recipe.settings.name, 0, lock)) return false;
  MemoryNeeds needs;
  {
    const Unlocked unlocked(lock);
    needs = least_needs(recipe);
  }
  // Without a device, before any other model is unloaded for it. The default model's own engine gives a better message.
  if (const uint64_t budget = options_.memory_budget.value_or(UINT64_MAX);
      needs.weights + needs.working > budget && !is_default(recipe.settings.name)) {
    throw Refusal(400, fmt::format("it needs {} MiB, and the memory budget is {} MiB",
                                   (needs.weights + needs.working) >> 20, budget >> 20));
  }
  if (!make_room(recipe.settings.name, needs.total(), lock)) return false;
  divide_memory(needs.total(), lock);
  std::unique_ptr<LoadedModel> loaded;
  {
    const Unlocked unlocked(lock);
    loaded = std::make_unique<LoadedModel>(recipe, commons_);
  }
  if (stops_) loaded->service().start_stopping();
  if (is_default(recipe.settings.name)) sleeping_ = std::make_shared<SleepingModel>(loaded->served());
  const int context = loaded->service().context();
  slot = {
      .listing = {recipe.settings.name, true, recipe.model.vocabulary_size(), context, recipe.model.context_length()},
      .loaded = std::move(loaded),
      .fixed_bytes = needs.weights + needs.working,
      .least_cache = needs.cache,
      .used_at = Clock::now()};
  divide_memory(0, lock);
  return true;
}

bool ModelPool::make_room(const std::string& model, uint64_t bytes, Lock& lock) {
  bool is_wanted = true;
  while (true) {
    const std::vector<Slot*> slots = loaded_slots();
    uint64_t total = bytes + (options_.request_memory ? options_.request_memory->borrowed() : 0);
    for (const Slot* slot : slots) total += slot->fixed_bytes + slot->least_cache;
    if (slots.empty() || (slots.size() < options_.most_loaded && total <= options_.memory_budget.value_or(UINT64_MAX)))
      break;
    if (stops_) throw Refusal::shutdown();
    waiting_.remove_if([](const Claim& claim) { return claim.is_gone(); });
    is_wanted = std::ranges::count(waiting_, model, &Claim::model) > 0;
    if (!is_wanted) break;
    if (slots.front()->leases == 0) {
      unload(*slots.front(), "another model needs its room", lock);
      divide_memory(0, lock);  // which lets a model go on that was held for it
      continue;
    }
    if (std::ranges::none_of(slots, &Slot::is_leaving)) {
      slots.front()->is_leaving = true;
      slots.front()->requests_allowed_while_leaving = kRequestsAllowedWhileLeaving;
    }
    watch_memory(lock);
    changed_.wait_for(lock, 100ms);
  }
  // Another may have become idle first, so the one that was to leave stays, and takes the requests that it turned away.
  for (Slot* slot : loaded_slots()) {
    if (std::exchange(slot->is_leaving, false)) hand_over(*slot, lock);
  }
  return is_wanted;
}

void ModelPool::unload(Slot& slot, std::string_view reason, Lock& lock) {
  std::unique_ptr<LoadedModel> leaving = std::move(slot.loaded);
  slot.listing.is_loaded = slot.is_leaving = slot.is_held = false;
  const Unlocked unlocked(lock);
  try {
    leaving->stop_and_save();
  } catch (const Error& error) {
    log(error.what());
  }
  leaving.reset();
  os::return_free_memory();
  log(fmt::format("Unloaded {}, since {}", slot.listing.name, reason));
}

// Each gets its least cache, and an equal part of what is left.
void ModelPool::divide_memory(uint64_t reserved, Lock& lock) {
  if (!options_.memory_budget) return;
  borrowed_ = lend_memory(reserved);
  reserved += borrowed_;
  const std::vector<Slot*> slots = loaded_slots();
  for (const Slot* slot : slots) reserved += slot->fixed_bytes + slot->least_cache;
  const uint64_t spare = *options_.memory_budget - std::min(reserved, *options_.memory_budget);
  const bool is_alone = slots.size() == 1 && reserved == slots[0]->fixed_bytes + slots[0]->least_cache;
  for (Slot* slot : slots) {
    if (is_alone) slot->is_held = false;
    const Unlocked unlocked(lock);
    slot->loaded->service().share_memory(is_alone ? UINT64_MAX : slot->least_cache + spare / slots.size(),
                                         slot->is_held);
  }
}

// Only half of what is spare, since the caches may grow until the next call.
uint64_t ModelPool::lend_memory(uint64_t reserved) {
  if (!options_.memory_budget || !options_.request_memory) return 0;
  uint64_t least = reserved, used = reserved;
  for (const Slot* slot : loaded_slots()) {
    least += slot->fixed_bytes + slot->least_cache;
    used += slot->fixed_bytes + std::max(slot->loaded->service().status().cache_bytes, slot->least_cache);
  }
  const uint64_t budget = std::min(*options_.memory_budget, options_.lendable_budget);
  const uint64_t borrowed = std::min<uint64_t>(options_.request_memory->borrowed(), budget - std::min(budget, least));
  options_.request_memory->lend(borrowed + (budget - std::min(budget, used + borrowed)) / 2);
  return borrowed;
}

// One long request may outgrow its model's part, since an engine always runs one. If the budget is then passed, an idle
// model is unloaded. Without one, the others pause, which frees their caches, until that request has ended.
void ModelPool::watch_memory(Lock& lock) {
  const std::vector<Slot*> slots = loaded_slots();
  if (!options_.memory_budget || slots.size() < 2) return;
  uint64_t total = 0, most_cache = 0;
  Slot* largest = nullptr;
  for (Slot* slot : slots) {
    const EngineStatus status = slot->loaded->service().status();
    total += slot->fixed_bytes + std::max(status.cache_bytes, slot->least_cache);
    if (status.requests.empty() || slot->is_held || status.cache_bytes < most_cache) continue;
    most_cache = status.cache_bytes;
    largest = slot;
  }
  const bool is_over = total > *options_.memory_budget;
  const bool unloads = is_over && slots.front()->leases == 0;
  bool has_changed = unloads;
  for (Slot* slot : slots) {
    const bool is_held = is_over && !unloads && largest != nullptr && slot != largest;
    has_changed |= std::exchange(slot->is_held, is_held) != is_held;
  }
  if (unloads) unload(*slots.front(), "another model needs its room", lock);
  if (has_changed) divide_memory(0, lock);
}

}  // namespace hunch::server
