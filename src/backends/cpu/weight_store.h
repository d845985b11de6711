#pragma once

#include <map>
#include <utility>
#include <vector>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/thread_pool.h"
#include "base/buffer.h"

namespace hunch::cpu {

// Holds each matrix once, packed, for all the graphs that use it.
class WeightStore {
 public:
  explicit WeightStore(const Kernels& kernels) : kernels_(kernels) {}

  // The matrix lives as long as the store, and has its contents after the next `load`.
  const PackedMatrix& request(const gguf::Tensor& tensor);
  // Reads the requested matrices into one allocation, a panel at a time, so that loading needs no second copy.
  void load(ThreadPool& pool);

 private:
  struct Entry {
    gguf::Tensor source;
    PackedMatrix matrix;
  };

  const Kernels& kernels_;
  std::map<std::pair<const InputFile*, std::string>, Entry> entries_;
  std::vector<Entry*> unloaded_;
  std::vector<Buffer> memory_;
};

}  // namespace hunch::cpu
