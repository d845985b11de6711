#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/thread_pool.h"
#include "base/os/memory.h"

namespace hunch::cpu {

// Shares out the items 0 to count - 1. Each thread walks its own contiguous range, which keeps its memory stream
// unbroken, and then takes items from the far ends of the others', so that a slow core delays nobody.
class WorkQueue {
 public:
  // Not while threads are taking items.
  void reset(int count, int threads) {
    if (shares_.size() != threads) shares_ = std::vector<Share>(threads);
    count_ = count;
    done_.value.store(0, std::memory_order_relaxed);
    const auto boundary = [&](int64_t thread) { return static_cast<int>(count * thread / threads); };
    for (int thread = 0; thread < threads; ++thread) {
      shares_[thread].range.store({boundary(thread), boundary(thread + 1)}, std::memory_order_relaxed);
    }
  }

  // Works on items until all are done, by any thread. Unlike a barrier, this waits for no thread that holds no item,
  // so one that has lost its core is simply left behind. `work` must not throw.
  template <class Work>
  void finish(const ThreadPool& pool, int thread, Work work) {
    if (count_ == 0 || done_.value.load(std::memory_order_acquire) == count_) return;
    uint32_t own = 0;
    for (; const auto item = take(thread); ++own) work(*item);
    if (own > 0 && (done_.value += own) == count_) return os::wake_all(done_.value);
    pool.await(done_.value, count_);
  }

  std::optional<int> take(int thread) {
    for (size_t distance = 0; distance < shares_.size(); ++distance) {
      std::atomic<Range>& range = shares_[(thread + distance) % shares_.size()].range;
      Range left = range.load(std::memory_order_relaxed);
      while (left.first < left.end) {
        const Range rest = distance == 0 ? Range{left.first + 1, left.end} : Range{left.first, left.end - 1};
        if (range.compare_exchange_weak(left, rest, std::memory_order_relaxed))
          return distance == 0 ? left.first : rest.end;
      }
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Range {
    int first;
    int end;
  };
  struct alignas(kCacheLine) Share {
    std::atomic<Range> range;
  };

  struct alignas(kCacheLine) Counter {
    std::atomic<uint32_t> value = 0;
  };

  std::vector<Share> shares_;
  uint32_t count_ = 0;
  Counter done_;
};

}  // namespace hunch::cpu
