#include "server/model_pool.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "base/system.h"
#include "hunch/info.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

using namespace std::chrono_literals;

// A model loads only if the memory also holds a cache of so many tokens for it.
constexpr int kLeastContext = 2048;
constexpr size_t kMaxWaitingBytes = 256 << 20;
// With several models, one key could otherwise take all 512 places of the transport.
constexpr int kMaxRequestsOfAKey = 448;
constexpr int kLateGuests = 32;

// Lets go of a lock for as long as it lasts.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  ~Unlocked() { lock_.lock(); }
  Unlocked(const Unlocked&) = delete;

 private:
  std::unique_lock<std::mutex>& lock_;
};

MemoryNeeds least_needs(const Recipe& recipe) {
  EngineOptions options = recipe.engine;
  options.context = std::min(options.context > 0 ? options.context : recipe.model.context_length(), kLeastContext);
  return describe(recipe.model, options).memory;
}

}  // namespace

ModelPool::ModelPool(Recipe first, PoolOptions options) : first_(std::move(first)), options_(std::move(options)) {
  Lock lock(mutex_);
  load(slots_[first_.settings.name], first_, lock);
  sleeping_.emplace(slots_[first_.settings.name].loaded->served());
  thread_ = std::thread([this] { run(); });
}

ModelPool::~ModelPool() {
  stop();
  for (auto& [name, slot] : slots_) slot.loaded.reset();  // while their requests can still return their leases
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

// Clients that always send a name of their own must not cause a search of the disk each time.
std::vector<std::string> ModelPool::other_names(Clock::duration staleness) {
  const std::lock_guard lock(names_mutex_);
  if (options_.names && (!listed_at_ || Clock::now() - *listed_at_ >= staleness)) {
    names_ = options_.names();
    std::erase(names_, first_.settings.name);
    listed_at_ = Clock::now();
  }
  return names_;
}

std::vector<Listing> ModelPool::list() {
  std::vector<std::string> names = other_names(1s);
  names.insert(names.begin(), first_.settings.name);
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
  return slots_.at(first_.settings.name).listing;
}

bool ModelPool::has_outage() const {
  const Lock lock(mutex_);
  const Slot& slot = slots_.at(first_.settings.name);
  return slot.loaded && !slot.loaded->served().generator.status().outage.empty();
}

Lease ModelPool::lease(Slot& slot, bool is_use) {
  ++slot.leases;
  return {&slot.loaded->served(), [this, &slot, is_use](const Served* /*served*/) {
            const Lock lock(mutex_);
            --slot.leases;
            if (is_use) slot.used_at = Clock::now();
            if (slot.is_leaving || !waiting_.empty()) changed_.notify_all();
          }};
}

void ModelPool::claim(Claim claim) {
  if (!claim.model.empty() && claim.model != first_.settings.name) {
    const std::vector<std::string> names = other_names(5s);
    if (std::ranges::count(names, claim.model) == 0) claim.model += ":latest";  // which Ollama's clients leave out
    if (std::ranges::count(names, claim.model) == 0) claim.model.clear();
  }
  if (claim.model.empty()) claim.model = first_.settings.name;

  const TenantCounts::Ticket ticket = tenants_.draw(claim.tenant);
  claim.on_ready = [on_ready = std::move(claim.on_ready), hold = ticket.hold](const Lease& model) {
    on_ready({std::make_shared<std::pair<Lease, std::shared_ptr<void>>>(model, hold), model.get()});
  };

  Lock lock(mutex_);
  Slot& slot = slots_[claim.model];
  if (slots_.size() > 1 && ticket.others >= kMaxRequestsOfAKey)
    throw Refusal(503, fmt::format("this key has {} requests already, which is its limit", kMaxRequestsOfAKey));
  Lease ready;
  if (slot.loaded && (!slot.is_leaving || claim.only_looks || (ticket.others == 0 && slot.late_guests-- > 0))) {
    ready = lease(slot, !claim.only_looks);
  } else if (claim.only_looks && claim.model == first_.settings.name) {
    ready = Lease(Lease(), &sleeping_->served());
  } else {
    return enqueue(std::move(claim), ticket.others);
  }
  lock.unlock();
  claim.on_ready(ready);
}

void ModelPool::enqueue(Claim claim, int others) {
  size_t bytes = claim.bytes;
  for (const Claim& other : waiting_) bytes += other.bytes;
  if (waiting_.size() >= kMaxQueued + (others < kFewRequests ? kReservedPlaces : 0) || bytes > kMaxWaitingBytes)
    throw Refusal(503,
                  fmt::format("the server is at its limit of {} requests, or {} MiB, that wait for a model to load",
                              kMaxQueued, kMaxWaitingBytes >> 20));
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
    waiting_.remove_if([](const Claim& claim) { return claim.is_gone(); });
    if (!waiting_.empty()) {
      serve_oldest(lock);
      continue;
    }
    for (Slot* slot : loaded_slots()) {
      const auto& limit =
          slot->listing.name == first_.settings.name ? options_.default_idle_limit : options_.idle_limit;
      if (!limit || slot->leases > 0 || Clock::now() - slot->used_at < *limit) continue;
      unload(*slot, "it is idle", lock);
      divide_memory(0, lock);
    }
    watch_memory(lock);
    changed_.wait_for(lock, loaded_slots().size() > 1 ? 100ms : 1s, [&] { return stops_ || !waiting_.empty(); });
  }
}

void ModelPool::serve_oldest(Lock& lock) {
  const std::string name = waiting_.front().model;
  Slot& slot = slots_[name];
  try {
    std::optional<Recipe> recipe;
    {
      const Unlocked unlocked(lock);
      recipe.emplace(name == first_.settings.name ? first_ : options_.open(name));
    }
    const Stopwatch watch;
    if (!load(slot, *recipe, lock)) return divide_memory(0, lock);
    log(fmt::format("Loaded {} in {:.1f} s, with a context of {} tokens", name, watch.milliseconds() / 1000,
                    slot.listing.context));
  } catch (const std::exception& error) {
    const Refusal refusal(stops_ ? 503 : 500, fmt::format("the model {} does not load: {}", name, error.what()));
    log(refusal.what());
    for (const Claim& claim : take_claims(name)) claim.on_error(refusal);
    return divide_memory(0, lock);
  }
  hand_over(slot, lock);
}

void ModelPool::hand_over(Slot& slot, Lock& lock) {
  std::list<Claim> claims = take_claims(slot.listing.name);
  Lease ready = lease(slot);
  const Unlocked unlocked(lock);
  for (const Claim& claim : std::exchange(claims, {})) claim.on_ready(ready);
  ready.reset();  // which takes the lock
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
      needs.weights + needs.working > budget && &recipe != &first_) {
    throw Refusal(500, fmt::format("it needs {} MiB, and the memory budget is {} MiB",
                                   (needs.weights + needs.working) >> 20, budget >> 20));
  }
  if (!make_room(recipe.settings.name, needs.total(), lock)) return false;
  divide_memory(needs.total(), lock);
  std::unique_ptr<LoadedModel> loaded;
  {
    const Unlocked unlocked(lock);
    loaded = std::make_unique<LoadedModel>(recipe, commons_);
  }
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
    uint64_t total = bytes;
    for (const Slot* slot : slots) total += slot->fixed_bytes + slot->least_cache;
    if (slots.empty() || (slots.size() < options_.most_loaded && total <= options_.memory_budget.value_or(UINT64_MAX)))
      break;
    if (stops_) throw Refusal(503, "the server is shutting down");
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
      slots.front()->late_guests = kLateGuests;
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
