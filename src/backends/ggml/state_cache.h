#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "backends/ggml/feeds.h"
#include "backends/ggml/row_pool.h"

namespace hunch::ggml {

// The recurrent layers of a stage's sequences. A node leaves a record: its channels before the convolution, and then
// each head's decay and strength. A commit does no work: the next pass replays the records that the state has not had.
//
// It plans a pass as these feeds, which recurrence.cc reads. A "step" indexes the pass's records, then the old ones.
//   state.old, state.new     rows of the record pool to read, and to write the pass's records to
//   chainN.steps             [taps, length, chains]: the convolution's window for certain nodes; blanks pad a chain
//   chainN.from, chainN.to   the state pool's rows, each cut into its heads, so that threads share the copying
//   tree.steps, tree.from    the same for provisional nodes, parents first, which leave the state as it is
//   tree.sees, tree.itself   [nodes, nodes, 1, trees]: 1 for an ancestor or the node itself, and for the latter alone
//   state.order              for each row of the pass, its place among the outputs of the chains and then the trees
class StateCache {
 public:
  StateCache(Processors& processors, std::span<const StateShape> shapes);

  bool is_empty() const { return taps_ == 0; }
  ggml_tensor* states(int layer) const { return states_.tensor(layer); }
  ggml_tensor* records(int layer) const { return records_.tensor(layer); }
  size_t generation() const { return states_.generation() + records_.generation(); }

  // The pass has `padded` rows on the device.
  void prepare(std::span<const Placement> rows, int padded, Feeds& feeds);
  void promote(SequenceId id, std::span<const int> slots);
  void assign(SequenceId from, SequenceId to, int length);
  void forget(SequenceId id);
  void trim();
  void save(SequenceId id, Stretch stretch, std::string& bytes) const;
  void restore(SequenceId id, Stretch stretch, std::string_view& bytes);

  size_t bytes(Selection selection) const;
  // With the records of a small tree.
  size_t bytes_a_sequence() const { return states_.row_bytes() + 16 * records_.row_bytes(); }

 private:
  struct Sequence {
    int state = RowPool::kBlank;
    std::deque<int> recent;  // records of the last committed nodes
    int pending = 0;         // of those, so many have not reached the state
    std::map<int, int> slots;
  };
  struct Walk;
  struct Pass;

  void plan_segment(std::span<const Placement> rows, int first_row, Pass& pass);
  void add_feeds(Pass& pass, Feeds& feeds) const;

  RowPool states_;
  RowPool records_;
  int taps_;
  int heads_;
  int tree_step_;  // a tree is padded to a multiple of this
  int trash_;      // takes the records that nobody will read
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace hunch::ggml
