#pragma once

#include "backends/cpu/paged_cache.h"
#include "backends/cpu/state_cache.h"

namespace hunch::cpu {

// Where one row's sequence is kept. Null for a kind of layer that the graph lacks.
struct RowStorage {
  const SequencePages* full;
  const SequencePages* sliding;
  const SequenceState* state;
};

// All that a stage keeps of its sequences: pages for full and for sliding attention, and recurrent states.
class StageCache {
 public:
  // The graph outlives it.
  StageCache(const Graph& graph, CacheTypes types)
      : graph_(graph),
        full_(graph.caches(), types, PagedCache::Layers::full),
        sliding_(graph.caches(), types, PagedCache::Layers::sliding),
        states_(graph.states()) {}

  const HeadLayout& head(Cache cache, int index) const { return (slides(cache) ? sliding_ : full_).head(cache, index); }
  const RowLayout& rows(Cache cache) const { return (slides(cache) ? sliding_ : full_).rows(cache); }
  const SequencePages* pages(Cache cache, const RowStorage& row) const {
    return slides(cache) ? row.sliding : row.full;
  }
  const StateLayout& state(int index) const { return states_.layer(index); }

  RowStorage prepare(const Placement& row);
  // After a pass, frees what its certain rows have pushed out of the windows.
  void finish(std::span<const Placement> rows);
  void promote(SequenceId sequence, std::span<const int> slots, int position, const Kernels& kernels, ThreadPool& pool);
  void assign(SequenceId from, SequenceId to, int length);
  void forget(SequenceId sequence);
  void save(SequenceId sequence, Stretch stretch, std::string& bytes) const;
  void restore(SequenceId sequence, Stretch stretch, std::string_view& bytes);
  CacheUse use(Selection sequences = {}) const;

 private:
  bool slides(Cache cache) const { return graph_.caches()[cache.id].window > 0; }
  bool has_windows() const { return sliding_.window() > 0; }

  const Graph& graph_;
  PagedCache full_;  // which counts pages even if they are empty, for a ring to judge its other machines by
  PagedCache sliding_;
  StateCache states_;
};

}  // namespace hunch::cpu
