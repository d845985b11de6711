#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "server/generator.h"
#include "server/metrics.h"

namespace hunch::server {

inline constexpr int kMaxQueued = 256;  // requests that wait for a slot
// When that queue is full, so many more places are left for keys that have only a few requests.
inline constexpr int kReservedPlaces = 128;
inline constexpr int kFewRequests = 8;

// A lock that serves in order of arrival. Each engine uses all cores, so they run their passes in turn.
class Turns {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    moved_.wait(guard, [this, own = next_++] { return current_ == own; });
  }
  void unlock() {
    const std::lock_guard guard(mutex_);
    ++current_;
    moved_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable moved_;
  uint64_t next_ = 0;
  uint64_t current_ = 0;
};

// What all of a server's engines share.
struct SharedResources {
  Metrics metrics;
  Turns turns;
  std::function<void(std::string_view line)> log;
};

class EngineService : public Generator {
 public:
  // As Engine::share_memory. Returns once the engine has made room, which takes at most a pass.
  virtual void share_memory(uint64_t cache_bytes, bool is_held) = 0;
  // Fails the unfinished requests once the present pass has ended, and refuses new ones.
  virtual void start_stopping() = 0;
  virtual bool has_stopped() const = 0;
};

// Runs the engine on a thread of its own. The engine is the service's alone until that is destroyed, which fails the
// unfinished requests. `slots` is the engine's.
std::unique_ptr<EngineService> start_service(Engine& engine, int slots, SharedResources& shared);

}  // namespace hunch::server
