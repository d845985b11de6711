#include "server/pool/model_pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <new>

#include "base/stopwatch.h"
#include "base/system.h"
#include "hunch/device_trial.h"
#include "hunch/info.h"
#include "server/pool/unlocked.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

using namespace std::chrono_literals;

// A model loads only if the memory also holds a KV cache of this many tokens for it.
constexpr int kLeastContext = 2048;
// With several models, one API key could otherwise fill the queue of each. This is more than one model's queue holds.
constexpr int kMaxRequestsOfAKey = 448;
// More would serve light users for longer, and delay the model that waits for the room.
constexpr int kRequestsAllowedWhileDraining = 32;

std::vector<std::string> with_first(const std::string& first, std::vector<std::string> others) {
  others.insert(others.begin(), first);
  return others;
}

std::map<Purpose, std::string> all_defaults(const ModelConfig& first, std::map<Purpose, std::string> others) {
  others[first.model.purpose()] = first.settings.name;
  return others;
}

ModelInfo with_least_context(const ModelConfig& config) {
  EngineOptions options = config.engine;
  options.context = std::min(options.context > 0 ? options.context : config.model.default_context(), kLeastContext);
  return describe(config.model, options);
}

// Whether the model would run on a device that no other had filled.
bool wants_device(const ModelConfig& config) {
  constexpr uint64_t kAmpleBytes = uint64_t{1} << 50;
  EngineOptions options = config.engine;
  options.device.memory = options.device.memory.value_or(kAmpleBytes);
  return !describe(config.model, options).placement.empty();
}

}  // namespace

ModelPool::ModelPool(const ModelConfig& first, PoolOptions options)
    : options_(std::move(options)),
      directory_(with_first(first.settings.name, options_.aliases), all_defaults(first, options_.other_defaults),
                 options_.search) {
  shared_.log = options_.log;
  if (options_.store) store_.emplace(*options_.store, directory_);
  Lock lock(mutex_);
  load(entries_[first.settings.name], first, lock);
  for (const auto& [purpose, name] : options_.other_defaults) {
    if (load(entries_[name], options_.open(name), lock)) continue;
    log(fmt::format("The memory is too short to keep {} loaded beside the other models, so they take turns", name));
  }
  thread_ = std::thread([this] { run(); });
}

ModelPool::~ModelPool() {
  stop();
  for (auto& [name, entry] : entries_) entry.loaded.reset();  // while their requests can still return their leases
}

void ModelPool::fail_requests() {
  Lock lock(mutex_);
  is_stopping_ = true;
  for (Entry* entry : loaded_entries()) entry->loaded->service().start_stopping();
  const auto has_stopped = [](const Entry* entry) { return entry->loaded->service().has_stopped(); };
  while (!std::ranges::all_of(loaded_entries(), has_stopped)) changed_.wait_for(lock, 10ms);
}

void ModelPool::stop() {
  {
    const Lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void ModelPool::stop_and_save() {
  stop();
  for (auto& [name, entry] : entries_) {
    if (entry.loaded) entry.loaded->stop_and_save();
  }
}

void ModelPool::log(const std::string& line) const {
  if (options_.log) options_.log(line);
}

std::vector<Listing> ModelPool::list() {
  const std::vector<std::pair<std::string, FoundPurpose>> models = directory_.list();
  const Lock lock(mutex_);
  std::vector<Listing> listings;
  for (const auto& [name, found] : models) {
    const auto entry = entries_.find(name);
    listings.push_back(entry != entries_.end() && entry->second.listing.context > 0
                           ? entry->second.listing
                           : Listing{.name = name, .purpose = found.purpose, .sees_images = found.sees_images});
  }
  return listings;
}

Listing ModelPool::default_listing() const {
  const Lock lock(mutex_);
  return entries_.at(directory_.default_name()).listing;
}

bool ModelPool::has_outage() const {
  const Lock lock(mutex_);
  const Entry& entry = entries_.at(directory_.default_name());
  return entry.loaded && !entry.loaded->served().generator.status().outage.empty();
}

std::shared_ptr<const ModelCard> ModelPool::card(const std::string& model) {
  {
    const Lock lock(mutex_);
    const auto entry = entries_.find(model);
    if (entry != entries_.end() && (entry->second.loaded || is_default(model))) return entry->second.card;
  }
  return directory_.card(model);
}

std::vector<RunningModel> ModelPool::running() const {
  const Lock lock(mutex_);
  std::vector<RunningModel> models;
  for (const auto& [name, entry] : entries_) {
    if (!entry.loaded) continue;
    const EngineStatus status = entry.loaded->service().status();
    models.push_back({.name = name,
                      .card = entry.card,
                      .context = entry.listing.context,
                      .device = status.device,
                      .host_bytes = entry.fixed_bytes + status.cache_bytes,
                      .device_bytes = entry.device_bytes,
                      .time_left = time_left(entry)});
  }
  return models;
}

void ModelPool::release(const std::string& model, const std::string& tenant) {
  if (!options_.obeys_keep_alive) throw Refusal(409, "a model on several machines stays loaded until the server stops");
  Lock lock(mutex_);
  const auto found = entries_.find(model);
  if (found == entries_.end() || !found->second.loaded) return;
  Entry& entry = found->second;
  entry.keep_alive[tenant] = KeepAlive::zero();
  if (time_left(entry) > KeepAlive::zero())
    throw Refusal(409, fmt::format("the model {} stays loaded, since another API key uses it", model));
  changed_.notify_all();
  // So that the client's next request sees it gone. The pool's thread may be busy with a load, hence the limit.
  changed_.wait_for(lock, 1s, [&] { return !has_expired(entry); });
}

void ModelPool::note_keep_alive(Entry& entry, const Claim& claim) const {
  if (claim.only_looks || !options_.obeys_keep_alive) return;
  KeepAlive& wanted = entry.keep_alive.try_emplace(claim.tenant, idle_limit(entry)).first->second;
  wanted = claim.keep_alive.value_or(wanted);
}

KeepAlive ModelPool::idle_limit(const Entry& entry) const {
  const auto& limit =
      directory_.is_default_for_a_purpose(entry.listing.name) ? options_.default_idle_limit : options_.idle_limit;
  return limit ? KeepAlive(*limit) : kForever;
}

KeepAlive ModelPool::time_left(const Entry& entry) const {
  KeepAlive longest = entry.keep_alive.empty() ? idle_limit(entry) : KeepAlive::zero();
  for (const auto& [tenant, wanted] : entry.keep_alive) longest = std::max(longest, wanted);
  if (entry.leases > 0) return longest;
  return longest - std::min(longest, std::chrono::floor<KeepAlive>(Clock::now() - entry.used_at));
}

bool ModelPool::has_expired(const Entry& entry) const {
  return entry.loaded && entry.leases == 0 && time_left(entry) == KeepAlive::zero();
}

bool ModelPool::is_stale(const Entry& entry) {
  return entry.loaded && entry.reads_experts && entry.loaded->served().model.has_changed();
}

Lease ModelPool::lease(Entry& entry, bool is_use) {
  struct Holder {
    Holder(ModelPool& owner, Entry& held, bool counts_as_use) : pool(owner), entry(held), is_use(counts_as_use) {
      ++entry.leases;
    }
    ~Holder() {
      const Lock lock(pool.mutex_);
      --entry.leases;
      if (is_use) entry.used_at = Clock::now();
      if (entry.is_draining || !pool.waiting_.empty() || pool.time_left(entry) == KeepAlive::zero())
        pool.changed_.notify_all();
    }

    ModelPool& pool;
    Entry& entry;
    bool is_use;
  };
  return {std::make_shared<Holder>(*this, entry, is_use), &entry.loaded->served()};
}

void ModelPool::claim(Claim claim) {
  claim.model = directory_.resolve(claim.model, claim.purpose);
  const TenantCounts::Ticket ticket = tenants_.draw(claim.tenant);
  claim.on_ready = [on_ready = std::move(claim.on_ready), hold = ticket.hold](const Lease& model) {
    on_ready({std::make_shared<std::pair<Lease, std::shared_ptr<void>>>(model, hold), model.get()});
  };

  int others = ticket.others;  // each choice counts as a request
  for (std::shared_ptr<void>& place : *claim.further_places) {
    TenantCounts::Ticket further = tenants_.draw(claim.tenant);
    others = further.others;
    place = std::move(further.hold);
  }

  Lock lock(mutex_);
  if (is_stopping_) throw Refusal::shutdown();
  Entry& entry = entries_[claim.model];
  if (entries_.size() > 1 && others >= kMaxRequestsOfAKey) {
    throw Refusal(503, fmt::format("this key has {} requests already, and {} more would pass its limit of {}",
                                   ticket.others, 1 + claim.further_places->size(), kMaxRequestsOfAKey));
  }
  // A request counts until just after its reply is sent, so a client that sends one at a time can seem to have two.
  const bool is_quiet = others <= 1;
  Lease ready;
  if (entry.loaded && (claim.only_looks || !is_stale(entry)) &&
      (!entry.is_draining || claim.only_looks || (is_quiet && entry.requests_allowed_while_draining-- > 0))) {
    note_keep_alive(entry, claim);
    ready = lease(entry, !claim.only_looks);
  } else if (claim.only_looks && is_default(claim.model)) {
    ready = Lease(sleeping_, &sleeping_->served());
  } else {
    return enqueue(std::move(claim), others);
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

std::vector<ModelPool::Entry*> ModelPool::loaded_entries() {
  std::vector<Entry*> entries;
  for (auto& [name, entry] : entries_) {
    if (entry.loaded) entries.push_back(&entry);
  }
  std::ranges::sort(entries, {}, [](const Entry* entry) { return std::pair(entry->leases > 0, entry->used_at); });
  return entries;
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
  while (!is_stopping_) {
    try {
      waiting_.remove_if([](const Claim& claim) { return claim.is_gone(); });
      waiting_.empty() ? maintain(lock) : serve_oldest(lock);
    } catch (const std::bad_alloc&) {
      changed_.wait_for(lock, 100ms);  // memory may be free by the next attempt
    }
  }
}

void ModelPool::maintain(Lock& lock) {
  for (Entry* entry : loaded_entries()) {
    if (!has_expired(*entry)) continue;
    unload(*entry, "it is idle", lock);
    divide_memory(0, lock);
  }
  enforce_budget(lock);
  if (lend_memory(0) != borrowed_) divide_memory(0, lock);
  changed_.wait_for(lock, loaded_entries().size() > 1 || borrowed_ > 0 ? 100ms : 1s, [&] {
    return is_stopping_ || !waiting_.empty() ||
           std::ranges::any_of(entries_, [this](const auto& named) { return has_expired(named.second); });
  });
}

void ModelPool::serve_oldest(Lock& lock) {
  const std::string name = waiting_.front().model;
  Entry& entry = entries_[name];
  if (is_stale(entry)) {
    if (entry.leases > 0) {
      enforce_budget(lock);  // which may resume its requests
      changed_.wait_for(lock, 100ms);
      return;
    }
    unload(entry, "its file has changed", lock);
    return divide_memory(0, lock);
  }
  if (entry.loaded) return grant_leases(entry, lock);
  try {
    std::optional<ModelConfig> config;
    {
      const Unlocked unlocked(lock);
      config.emplace(is_default(name) ? options_.reopen_default() : options_.open(name));
    }
    const Stopwatch watch;
    if (!load(entry, *config, lock)) return divide_memory(0, lock);
    log(fmt::format("Loaded {} in {:.1f} s, with a context of {} tokens", name, watch.milliseconds() / 1000,
                    entry.listing.context));
    const Unlocked unlocked(lock);
    directory_.note_success(name);
  } catch (const std::exception& error) {
    refuse_claims(name, error, lock);
    return divide_memory(0, lock);
  }
  grant_leases(entry, lock);
}

// A client that named a model that cannot run gets a 400, since it could name another. Any other failure is a 503.
void ModelPool::refuse_claims(const std::string& model, const std::exception& error, Lock& lock) {
  log(fmt::format("The model {} does not load: {}", model, error.what()));
  const bool is_clients_fault =
      !is_stopping_ && !is_default(model) && dynamic_cast<const std::bad_alloc*>(&error) == nullptr;
  const std::list<Claim> claims = take_claims(model);
  const Unlocked unlocked(lock);
  if (is_clients_fault) directory_.note_failure(model, error.what());
  for (const Claim& claim : claims)
    claim.on_error(Refusal(is_clients_fault ? 400 : 503, load_failure(model, error.what())));
}

void ModelPool::grant_leases(Entry& entry, Lock& lock) {
  std::list<Claim> claims = take_claims(entry.listing.name);
  for (const Claim& claim : claims) note_keep_alive(entry, claim);
  Lease taken = lease(entry);
  const Unlocked unlocked(lock);
  const Lease ready = std::move(taken);  // destroyed before `unlocked`, since ending a lease takes the lock
  for (; !claims.empty(); claims.pop_front()) claims.front().on_ready(ready);
}

bool ModelPool::load(Entry& entry, const ModelConfig& config, Lock& lock) {
  bool is_for_device = false;
  {
    const Unlocked unlocked(lock);
    is_for_device = wants_device(config);
  }
  // First, since its plan depends on the device's memory that the others have left.
  if (is_for_device && !make_room(config, is_for_device, 0, lock)) return false;
  const bool was_for_device = is_for_device;
  ModelInfo info;
  std::shared_ptr<const ModelCard> described;
  {
    const Unlocked unlocked(lock);
    // Now that the device has room for a trial, and before any memory is counted on it.
    try_device(config.model, config.engine);
    is_for_device = wants_device(config);
    info = with_least_context(config);
    described =
        std::make_shared<ModelCard>(card_of(config.model, info, config.chat, config.settings.sampling, config.file));
  }
  // Its drafter and image encoder were chosen for a device that has now failed, so the waiting request opens it again.
  if (was_for_device && !is_for_device && !waiting_.empty()) {
    log(fmt::format("Opening {} again, for the CPU", config.settings.name));
    return false;
  }
  const MemoryNeeds& needs = info.memory;
  // A model that can never fit is refused here, so that no other is unloaded for it in vain. For the default model, the
  // engine gives a better message.
  if (const uint64_t budget = options_.memory_budget.value_or(UINT64_MAX);
      needs.weights + needs.working > budget && !is_default(config.settings.name)) {
    throw Refusal(400, fmt::format("it needs {} MiB, and the memory budget is {} MiB",
                                   (needs.weights + needs.working) >> 20, budget >> 20));
  }
  if (!make_room(config, is_for_device, needs.total(), lock)) return false;
  divide_memory(needs.total(), lock);
  std::unique_ptr<LoadedModel> loaded;
  {
    const Unlocked unlocked(lock);
    loaded = std::make_unique<LoadedModel>(config, shared_);
  }
  const bool is_companion = config.model.purpose() != Purpose::generation && config.engine.device.name == "cpu";
  if (is_companion && std::ranges::any_of(loaded_entries(), &Entry::is_on_device))
    log(fmt::format("{} runs on the CPU, and leaves the device to the models that generate", config.settings.name));
  if (is_stopping_) loaded->service().start_stopping();
  if (is_default(config.settings.name)) sleeping_ = std::make_shared<SleepingModel>(loaded->served());
  const int context = loaded->service().context();
  entry = {
      .listing = {config.settings.name, true, config.model.vocabulary_size(), context, config.model.context_length(),
                  config.model.purpose(), config.model.sees_images()},
      .card = std::move(described),
      .loaded = std::move(loaded),
      .fixed_bytes = needs.weights + needs.working,
      .device_bytes = info.placement.empty() ? 0 : weight_bytes(info) - std::min(weight_bytes(info), needs.weights),
      .least_cache = needs.cache,
      .reads_experts = info.expert_cache_bytes.has_value(),
      .is_on_device = !info.placement.empty(),
      .used_at = Clock::now()};
  divide_memory(0, lock);
  return true;
}

bool ModelPool::make_room(const ModelConfig& config, bool is_for_device, uint64_t bytes, Lock& lock) {
  const Purpose purpose = config.model.purpose();
  bool is_wanted = true;
  while (true) {
    std::vector<Entry*> entries = loaded_entries();
    uint64_t total = bytes + (options_.request_memory ? options_.request_memory->borrowed() : 0);
    for (const Entry* entry : entries) total += entry->fixed_bytes + entry->least_cache;
    const bool is_device_full =
        is_for_device && std::ranges::count_if(entries, &Entry::is_on_device) >= options_.most_on_device;
    const auto is_rival = [&](const Entry* entry) {
      return is_device_full ? entry->is_on_device : entry->listing.purpose == purpose;
    };
    const bool has_too_many = is_device_full || std::ranges::count_if(entries, is_rival) >= options_.most_loaded;
    if (entries.empty() || (!has_too_many && total <= options_.memory_budget.value_or(UINT64_MAX))) break;
    if (has_too_many) std::erase_if(entries, std::not_fn(is_rival));
    // An idle model of the same purpose goes first, since a program that retrieves and chats needs one of each.
    std::stable_partition(entries.begin(), entries.end(),
                          [&](const Entry* entry) { return is_rival(entry) && entry->leases == 0; });
    if (is_stopping_) throw Refusal::shutdown();
    waiting_.remove_if([](const Claim& claim) { return claim.is_gone(); });
    is_wanted = std::ranges::count(waiting_, config.settings.name, &Claim::model) > 0;
    if (!is_wanted) break;
    if (entries.front()->leases == 0) {
      unload(*entries.front(), "another model needs its room", lock);
      divide_memory(0, lock);  // resumes a model that was paused for the unloaded one
      continue;
    }
    if (std::ranges::none_of(entries, &Entry::is_draining)) {
      entries.front()->is_draining = true;
      entries.front()->requests_allowed_while_draining = kRequestsAllowedWhileDraining;
    }
    enforce_budget(lock);
    changed_.wait_for(lock, 100ms);
  }
  // Another model may have become idle first. The draining one then stays, and takes the requests that it turned away.
  for (Entry* entry : loaded_entries()) {
    if (std::exchange(entry->is_draining, false)) grant_leases(*entry, lock);
  }
  return is_wanted;
}

void ModelPool::unload(Entry& entry, std::string_view reason, Lock& lock) {
  std::unique_ptr<LoadedModel> unloading = std::move(entry.loaded);
  entry.listing.is_loaded = entry.is_draining = entry.is_paused = false;
  changed_.notify_all();
  const Unlocked unlocked(lock);
  try {
    unloading->stop_and_save();
  } catch (const Error& error) {
    log(error.what());
  }
  unloading.reset();
  os::return_free_memory();
  log(fmt::format("Unloaded {}, since {}", entry.listing.name, reason));
}

}  // namespace hunch::server
