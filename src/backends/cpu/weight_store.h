#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "backends/cpu/packed_matrix.h"
#include "backends/cpu/thread_pool.h"
#include "base/buffer.h"

namespace hunch::cpu {

class ExpertCache;

// Holds each matrix once, packed, for as long as any graph uses it.
class WeightStore {
 public:
  // Keeps some matrices in memory.
  using Hold = std::vector<std::shared_ptr<const void>>;

  explicit WeightStore(const Kernels& kernels, ExpertCache* experts = nullptr) : kernels_(kernels), experts_(experts) {}

  // What holds the mixtures' experts instead, if they are read on demand.
  ExpertCache* expert_cache() const { return experts_; }

  // The matrix has its contents after the next `load`, and lives as long as the result of that.
  const PackedMatrix& request(const gguf::Tensor& tensor);
  // Reads the requested matrices into one allocation, a few panels at a time, so that loading needs no second copy.
  Hold load(ThreadPool& pool);

 private:
  struct Entry {
    gguf::Tensor source;
    PackedMatrix matrix;
    std::shared_ptr<Buffer> memory;  // of all that were loaded together
  };

  const Kernels& kernels_;
  ExpertCache* experts_;
  // By file, name, offset and rows, since a matrix may be a part of a tensor.
  std::map<std::tuple<const InputFile*, std::string, uint64_t, int64_t>, std::weak_ptr<Entry>> entries_;
  Hold requested_;
  std::vector<Entry*> unloaded_;  // some of `requested_`
};

}  // namespace hunch::cpu
