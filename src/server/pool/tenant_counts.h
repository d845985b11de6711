#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace hunch::server {

// The unfinished requests of each key, over all models. Thread-safe, and outlives its tickets.
class TenantCounts {
 public:
  // A request counts for as long as this lasts.
  struct Ticket {
    int others;  // of that key, when it was drawn
    std::shared_ptr<void> hold;
  };

  Ticket draw(const std::string& tenant) {
    std::unique_lock lock(mutex_);
    const auto entry = counts_.try_emplace(tenant).first;
    const int others = entry->second++;
    lock.unlock();
    return {others, {this, [this, entry](void* /*counts*/) {
                       const std::lock_guard guard(mutex_);
                       if (--entry->second == 0) counts_.erase(entry);
                     }}};
  }

 private:
  std::mutex mutex_;
  std::map<std::string, int> counts_;
};

}  // namespace hunch::server
