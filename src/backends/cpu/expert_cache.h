#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "backends/cpu/expert_reader.h"
#include "backends/cpu/packed_matrix.h"
#include "backends/routing.h"
#include "graph/ops.h"

namespace hunch::cpu {

// An expert that is in memory only while it has a slot.
struct PagedExpert {
  static constexpr int kNoSlot = -1;

  bool is_cached() const { return slot != kNoSlot; }
  // The chance that the next row chooses it.
  float worth() const { return (recent_rate + lasting_rate) / 2; }

  std::vector<PackedMatrix> matrices;  // the gate, the values unless the gates are their own, and the way down
  ExpertReader::Slices slices;
  int slot = kNoSlot;
  bool is_pinned = false;
  // Uses a row, as moving averages of the last few rows and of the last few hundred.
  float recent_rate = 0;
  float lasting_rate = 0;
};

// Memory for experts of one size, from any layer. A slot takes memory once it is written.
class ExpertPool {
 public:
  explicit ExpertPool(size_t slot_bytes);

  size_t slot_bytes() const { return slot_bytes_; }
  int capacity() const { return capacity_; }
  size_t used_bytes() const { return owners_.size() * slot_bytes_; }

  // Not during a pass. Keeps the experts of most worth.
  void resize(int capacity);
  // Gives it a slot: a free one, or that of the unpinned expert of least worth. Its matrices have no contents yet.
  void admit(PagedExpert& expert);
  // Frees its slot, which moves another expert's memory.
  void evict(PagedExpert& expert);

 private:
  std::byte* address_of(int slot) const;
  void place(PagedExpert& expert, int slot);
  PagedExpert& least_worth() const;

  size_t slot_bytes_;
  int slots_a_chunk_;
  int capacity_ = 0;
  std::vector<Buffer> chunks_;
  std::vector<PagedExpert*> owners_;  // by slot, without gaps
};

// The experts of one layer.
struct ExpertLayer {
  struct Guess {
    int expert;
    int rank;  // among a row's experts
  };

  // Updates the experts' rates. `routes` has `used` for each row.
  void note_use(std::span<const scalar::Route> routes, int used);

  std::vector<PagedExpert> experts;
  ExpertPool* pool;
  std::vector<Guess> guesses;  // for this pass, of those that were not in the cache
};

// Holds the most used experts of a back end's graphs within a budget. ExpertPager fills it during a pass.
class ExpertCache {
 public:
  ExpertCache(const Kernels& kernels, uint64_t bytes) : kernels_(kernels), own_bytes_(bytes) {}

  // Graphs with the same experts share them. The layer must not outlive the cache.
  std::shared_ptr<ExpertLayer> layer_of(const op::Experts& experts);
  // As Backend::lend_memory.
  void lend(uint64_t bytes);
  ExpertUse use() const;

  // Around each pass. The second throws if a read has failed.
  void begin_pass();
  void end_pass();
  bool has_failed() const { return has_failed_.load(std::memory_order_relaxed); }

 private:
  friend class ExpertPager;

  // How often the guesses of one rank have come true, of late.
  struct Tally {
    float guessed = 1;
    float used = 1;
  };

  void remove(ExpertLayer& layer);
  // Keeps the pass's first error. The expert's slot has no whole contents.
  void fail_with(std::exception_ptr error, ExpertLayer& layer, PagedExpert& expert);

  const Kernels& kernels_;
  uint64_t own_bytes_;
  uint64_t lent_bytes_ = 0;
  std::map<std::tuple<const InputFile*, uint64_t, gguf::TensorType>, std::weak_ptr<ExpertLayer>> layers_;
  std::map<size_t, ExpertPool> pools_;  // by the size of a slot
  std::map<size_t, int> pool_experts_;  // how many compete for each
  ExpertReader reader_;
  ExpertUse use_;
  std::array<Tally, op::Experts::kMaxUsed> tallies_;

  std::atomic<bool> has_failed_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::pair<ExpertPool*, PagedExpert*>> unread_;
};

}  // namespace hunch::cpu
