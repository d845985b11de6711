#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>

namespace hunch::server {

// The memory that requests may hold outside the engines: bodies, what is made of them, and unsent replies. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t own_bytes) : own_(own_bytes) {}

  void set_own(size_t bytes);
  // Memory that the models do not use at present, and that requests may use beside their own. Replaces the last offer.
  void lend(size_t bytes);

  size_t held() const;
  // What they need beside their own, for what they hold and for small requests that are yet to come.
  size_t borrowed() const;

 private:
  friend class Reservation;

  mutable std::mutex mutex_;
  std::condition_variable freed_;
  size_t own_;
  size_t lent_ = 0;
  size_t held_ = 0;
  size_t peak_ = 0;  // since free memory was last returned to the system
  bool has_waiter_ = false;
};

// A part of a budget, which gets it back when this is destroyed. Thread-safe.
//
// A reservation grows only if eight times its new size would stay free, up to a fraction of the budget. So large
// requests always leave room for small ones.
class Reservation {
 public:
  using Deadline = std::chrono::steady_clock::time_point;
  // The largest fraction that it leaves free, by its denominator.
  enum class Leaves { an_eighth = 8, a_half = 2 };

  explicit Reservation(std::shared_ptr<MemoryBudget> budget, Leaves leaves = Leaves::an_eighth);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  size_t bytes() const;

  // False if there is no room. Of several that run short together, the first waits until its deadline and the others
  // fail, which frees their memory for it.
  bool try_add(size_t more, Deadline deadline = {});
  // For memory that is taken already.
  void add(size_t more);
  // All that another of the same budget has.
  void take_over(Reservation& other);
  // At most what it has. Call it after the memory is freed.
  void remove(size_t fewer);

 private:
  const std::shared_ptr<MemoryBudget> budget_;
  const Leaves leaves_;
  size_t bytes_ = 0;  // guarded by the budget's mutex
};

}  // namespace hunch::server
