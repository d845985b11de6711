// How a ModelPool divides its memory budget among the loaded models.

#include <algorithm>
#include <utility>

#include "server/pool/model_pool.h"
#include "server/pool/unlocked.h"

namespace hunch::server {

// Each model gets its least KV cache, and each that generates an equal part of what is left of the budget.
void ModelPool::divide_memory(uint64_t reserved, Lock& lock) {
  if (!options_.memory_budget) return;
  borrowed_ = lend_memory(reserved);
  reserved += borrowed_;
  const std::vector<Entry*> entries = loaded_entries();
  for (const Entry* entry : entries) reserved += entry->fixed_bytes + entry->least_cache;
  const uint64_t spare = *options_.memory_budget - std::min(reserved, *options_.memory_budget);
  const bool is_alone = entries.size() == 1 && reserved == entries[0]->fixed_bytes + entries[0]->least_cache;
  const auto generates = [](const Entry* entry) { return entry->listing.purpose == Purpose::generation; };
  share_ = spare / std::max<uint64_t>(std::ranges::count_if(entries, generates), 1);
  overrun_ = overrun();
  for (Entry* entry : entries) {
    if (is_alone) entry->is_paused = false;
    const uint64_t share = share_ - std::min(share_, entry->reads_experts ? overrun_ + options_.swap_bytes : 0);
    const Unlocked unlocked(lock);
    entry->loaded->service().share_memory(is_alone ? UINT64_MAX : entry->least_cache + share, entry->is_paused);
  }
}

uint64_t ModelPool::overrun() {
  const std::vector<Entry*> entries = loaded_entries();
  if (std::ranges::none_of(entries, &Entry::reads_experts)) return 0;
  uint64_t bytes = 0;
  for (const Entry* entry : entries) {
    const uint64_t used = entry->loaded->service().status().cache_bytes;
    bytes += used - std::min(used, entry->least_cache + share_);
  }
  return bytes;
}

// Lends only half of what is unused, since the KV caches may grow until the next call.
uint64_t ModelPool::lend_memory(uint64_t reserved) {
  if (!options_.memory_budget || !options_.request_memory) return 0;
  uint64_t least = reserved, used = reserved;
  for (const Entry* entry : loaded_entries()) {
    least += entry->fixed_bytes + entry->least_cache;
    const EngineStatus status = entry->loaded->service().status();
    used += entry->fixed_bytes + std::max(status.cache_bytes, entry->least_cache) + status.experts.cached_bytes;
  }
  const uint64_t budget = std::min(*options_.memory_budget, options_.lendable_budget);
  const uint64_t borrowed = std::min<uint64_t>(options_.request_memory->borrowed(), budget - std::min(budget, least));
  options_.request_memory->lend(borrowed + (budget - std::min(budget, used + borrowed)) / 2);
  return borrowed;
}

// An engine always runs at least one request, so a long one may outgrow its model's share. If that exceeds the budget,
// an idle model is unloaded. If none is idle, the other models pause, which frees their KV caches, until it has ended.
void ModelPool::enforce_budget(Lock& lock) {
  const std::vector<Entry*> entries = loaded_entries();
  if (!options_.memory_budget || entries.size() < 2) return;
  uint64_t total = 0, most_cache = 0;
  Entry* largest = nullptr;
  for (Entry* entry : entries) {
    const EngineStatus status = entry->loaded->service().status();
    total += entry->fixed_bytes + std::max(status.cache_bytes, entry->least_cache);
    if (status.requests.empty() || entry->is_paused || status.cache_bytes < most_cache) continue;
    most_cache = status.cache_bytes;
    largest = entry;
  }
  const bool is_over = total > *options_.memory_budget;
  const bool unloads = is_over && entries.front()->leases == 0;
  bool has_changed = unloads || overrun() != overrun_;
  for (Entry* entry : entries) {
    const bool is_paused = is_over && !unloads && largest != nullptr && entry != largest;
    has_changed |= std::exchange(entry->is_paused, is_paused) != is_paused;
  }
  if (unloads) unload(*entries.front(), "another model needs its room", lock);
  if (has_changed) divide_memory(0, lock);
}

}  // namespace hunch::server
