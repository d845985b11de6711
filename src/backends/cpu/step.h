#pragma once

#include <span>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/stage_cache.h"
#include "backends/cpu/state_walk.h"
#include "backends/cpu/thread_pool.h"
#include "backends/local_stage.h"
#include "base/arithmetic.h"

namespace hunch::cpu {

// Everything that the steps of one pass work on. It does not change while they run.
struct Pass {
  const Graph& graph;
  std::span<const ValueShape> shapes;  // by value
  const Kernels& kernels;
  const StageCache& cache;
  ThreadPool& pool;

  std::span<const Placement> rows;
  const Values& input;
  std::vector<int> selected;              // the rows that want output
  std::vector<bool> is_refined;           // by row; empty unless the graph refines
  std::vector<RowStorage> storage;        // by row
  std::vector<StateWalk> walks;           // if the graph has recurrent layers
  std::vector<std::vector<float>> turns;  // by rope, then by row
  std::vector<float*> values;             // by value; null for one that fusion removed
  std::byte* shared_scratch = nullptr;
  std::vector<std::byte*> scratch;  // by thread

  const SequencePages* pages(Cache which, int row) const { return cache.pages(which, storage[row]); }
  int width(Value value) const { return shapes[value.id].width; }
  int row_count(Value value) const {
    return static_cast<int>(shapes[value.id].selected ? selected.size() : rows.size());
  }
  // Which of `rows` a value's row belongs to.
  int node_of(Value value, int index) const { return shapes[value.id].selected ? selected[index] : index; }
  float* row(Value value, size_t index) const { return values[value.id] + index * width(value); }
  std::span<const float> turns_of(int rope, size_t index) const {
    const size_t count = 2 * graph.ropes()[rope].frequencies.size();
    return std::span(turns[rope]).subspan(index * count, count);
  }
};

struct ScratchNeeds {
  size_t shared = 0;
  size_t per_thread = 0;
};

// One or several fused ops. Every thread that joins a pass runs its steps in order.
class Step {
 public:
  virtual ~Step() = default;
  // Called on one thread before the pass, when it has its rows but no memory yet.
  virtual ScratchNeeds prepare(const Pass& pass) = 0;
  // Returns once the step is done, by whichever threads. A thread may come late, so it touches values only while it
  // holds an item of a WorkQueue. Does not throw.
  virtual void run(const Pass& pass, int thread) = 0;
};

// Lays out aligned arrays one after another in a scratch area.
class ScratchLayout {
 public:
  template <class T>
  struct Array {
    size_t offset = 0;
    T* in(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
  };

  template <class T>
  Array<T> add(size_t count) {
    const Array<T> array{bytes_};
    bytes_ += round_up(count * sizeof(T), kCacheLine);
    return array;
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace hunch::cpu
