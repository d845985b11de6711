#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "backends/ggml/feeds.h"
#include "backends/ggml/row_pool.h"

namespace hunch::ggml {

// The keys and values of either the full or the sliding layers. A position may lie in any row of the pool: attention
// reads the pool's first rows under a mask. So a commit and a fork only rename rows. Rows move, on the device, when
// those of idle sequences would make every pass read past them.
class KeyCache {
 public:
  KeyCache(Processors& processors, std::span<const CacheShape> shapes, bool slides);

  bool is_empty() const { return pool_.row_bytes() == 0; }
  int window() const { return window_; }
  const RowPool& pool() const { return pool_; }
  ggml_tensor* keys(Cache cache) const { return pool_.tensor(columns_.at(cache.id)); }
  ggml_tensor* values(Cache cache) const { return pool_.tensor(columns_.at(cache.id) + 1); }

  // Gives each of a pass's nodes a row, and returns those.
  std::vector<int64_t> prepare(std::span<const Placement> rows);
  // Adds a feed with a line for each of `asking`, which index `rows`.
  void add_mask(Feeds& feeds, const std::string& name, std::span<const Placement> rows, std::span<const int> asking,
                Reach reach) const;
  // After the pass, frees what has left the window.
  void finish(std::span<const Placement> rows);

  void promote(SequenceId id, std::span<const int> slots);
  void assign(SequenceId from, SequenceId to, int length);
  void forget(SequenceId id);
  void trim();
  void save(SequenceId id, Stretch stretch, std::string& bytes) const;
  void restore(SequenceId id, Stretch stretch, std::string_view& bytes);

  size_t rows_held(Selection selection) const;
  size_t sequences(Selection selection) const;

 private:
  static constexpr int kNone = -1;

  struct Sequence {
    int first = 0;              // the position of the first row that is left
    std::deque<int> committed;  // rows of the pool
    std::vector<int> slots;
    int64_t last_pass = std::numeric_limits<int32_t>::min();

    template <class Self, class Visitor>
    static void visit_rows(Self& self, Visitor visit);
  };

  static std::vector<RowPool::Column> columns_of(std::span<const CacheShape> shapes, bool slides, CacheTypes types);
  void drop_slots(Sequence& sequence);
  void slide(Sequence& sequence);
  void gather_busy_rows();
  void renumber(const std::vector<int>& moved);

  RowPool pool_;
  std::map<int, int> columns_;  // by cache
  int window_ = 0;              // the longest
  std::map<SequenceId, Sequence> sequences_;
  int64_t passes_ = 0;
  int span_ = 0;  // the rows that this pass reads
};

}  // namespace hunch::ggml
