#pragma once

#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/buffer.h"
#include "gguf/reader.h"

namespace hunch::cpu {

// Rows of one of an expert's matrices, which are read together.
struct ExpertSlice {
  gguf::Tensor rows;
  size_t padded_bytes;  // with zeros up to whole panels
  int matrix;
  int first_panel;
  int panels;
};

// Reads experts from their file on threads of its own, in the order of asking, as far ahead as its buffers allow. An
// expert is known by the address of its slices. Safe to use from several threads.
class ExpertReader {
 public:
  using Slices = std::vector<ExpertSlice>;

  // How many experts of this size it holds at once, and the most memory that this takes.
  static int buffers_for(size_t expert_bytes);
  static size_t memory_for(size_t expert_bytes);

  ~ExpertReader();

  // Makes its buffers large enough for this expert. Only while nothing is asked for.
  void make_room_for(const Slices& expert);
  int buffers() const { return static_cast<int>(buffers_.size()); }

  // From now on it reads these and no others, in this order. Returns how many of them it had been asked for already.
  int read_only(std::span<const Slices* const> experts);
  // Adds one at the end.
  void read_later(const Slices& expert);
  // Waits for a slice of one of the first `buffers()` experts, which lasts until `release`. Throws if its read failed.
  const std::byte* await(const Slices& expert, int slice);
  void release(const Slices& expert);
  // Forgets all, and waits until no thread touches any slice.
  void stop();

  uint64_t bytes_read() const;

 private:
  struct Read {
    const Slices* expert;
    std::byte* buffer = nullptr;
    size_t started = 0;  // slices
    size_t used_bytes = 0;
    int in_flight = 0;
    std::vector<const std::byte*> done;  // by slice
    std::exception_ptr error;
  };

  std::list<Read>::iterator find(const Slices& expert);
  void drop(std::list<Read>::iterator read);
  // The first that has a slice left to start and a buffer for it, or null.
  Read* next_read();
  void work();

  mutable std::mutex mutex_;
  std::condition_variable asked_;
  std::condition_variable arrived_;
  std::list<Read> reads_;
  std::list<Read> dropped_;  // until their slices in flight have arrived
  std::vector<Buffer> buffers_;
  std::vector<std::byte*> free_buffers_;
  uint64_t bytes_read_ = 0;
  bool is_ending_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace hunch::cpu
