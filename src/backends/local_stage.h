#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "backends/provisional_tree.h"
#include "graph/backend.h"

namespace hunch {

// Where a node's row stands in its sequence. It attends to the first `prefix` committed positions and then to the
// provisional slots of `path`. The last of these keys is its own, and says where it writes.
struct Placement {
  SequenceId sequence;
  int prefix;
  std::vector<int> path;
  bool wants_output;
  bool is_long = false;  // as its segment
  Offsets offsets;       // these two as its node
  int ahead = 0;

  int position() const { return prefix + static_cast<int>(path.size()) - 1; }
  bool is_committed() const { return path.empty(); }
};

// The keys that one row attends to: those of `last`, from position `first` on.
struct Sight {
  const Placement* last;
  int first;
};

Sight sight_of(std::span<const Placement> rows, size_t row, Reach reach);

// Null unless this row takes one of Values::given in place of its token's.
inline const std::vector<float>* given_row(const op::Embed& embed, const Values& input, int row) {
  const auto found = input.given.find(row);
  return embed.takes_given && found != input.given.end() ? &found->second : nullptr;
}

struct RowRange {
  int first;
  int end;

  int size() const { return end - first; }
};

// The rows of a pass that belong to the same sequence as this one.
RowRange segment_of(std::span<const Placement> rows, int row);

// Which rows a graph that refines multiplies twice.
std::vector<bool> refined_rows(std::span<const Placement> rows);

// The part of a stage that every back end in this process shares: it checks arguments, keeps lengths and trees, and
// turns nodes into placements. A back end adds the arithmetic and the storage.
class LocalStage : public SavableStage {
 public:
  static constexpr int kMaxLength = 1 << 24;

  Pending<Values> extend(std::span<const Segment> segments, Values input) final;
  // As `extend`, but gives up soon after any thread sets the flag, and then returns no blocks. The nodes exist all the
  // same, with arbitrary keys and values. With the flag set from the start, `input` is not read.
  Values extend_unless(const std::atomic<bool>& abandon, std::span<const Segment> segments, Values input);
  void commit(SequenceId sequence, NodeId node) final;
  void drop(SequenceId sequence, NodeId node) final;
  void truncate(SequenceId sequence, int length) final;
  void fork(SequenceId from, SequenceId to, int length) final;
  void release(SequenceId sequence) final;
  std::string saved_format() const override { return {}; }
  std::string save(SequenceId sequence, Stretch stretch) const final;
  void restore(SequenceId sequence, Stretch stretch, std::string_view bytes) final;

 protected:
  explicit LocalStage(Graph graph) : graph_(std::move(graph)) {}
  const Graph& graph() const { return graph_; }
  // For any thread, during `run`.
  bool is_abandoned() const { return abandon_->load(std::memory_order_relaxed); }

  // Whether `assign` takes any length.
  virtual bool rewinds() const { return graph_.rewinds(); }
  // `input` fits the graph and has one row for each placement. May stop early once `is_abandoned`.
  virtual Values run(std::span<const Placement> rows, Values input) = 0;
  // Gives the rows their storage, and computes nothing.
  virtual void skip(std::span<const Placement> /*rows*/) {}
  // Copies provisional slots to the committed positions from `position` on.
  virtual void promote(SequenceId sequence, std::span<const int> slots, int position) = 0;
  // Gives `to`, which may be `from` itself, the first `length` positions of `from` and nothing else.
  virtual void assign(SequenceId from, SequenceId to, int length) = 0;
  virtual void forget(SequenceId sequence) = 0;
  // For a back end with a `saved_format`. The second takes its bytes from the front.
  virtual void write_stretch(SequenceId /*sequence*/, Stretch /*stretch*/, std::string& /*bytes*/) const {}
  virtual void read_stretch(SequenceId /*sequence*/, Stretch /*stretch*/, std::string_view& /*bytes*/) {}

 private:
  struct Sequence {
    int length = 0;
    ProvisionalTree tree;
  };

  static void place(const Segment& segment, Sequence& sequence, std::vector<Placement>& rows);
  void check_input(const Values& input, size_t rows) const;

  Graph graph_;
  const std::atomic<bool>* abandon_ = nullptr;
  std::map<SequenceId, Sequence> sequences_;
};

class LocalBackend : public Backend {
 public:
  std::unique_ptr<Stage> compile(const Graph& graph) final { return compile_local(graph); }
  virtual std::unique_ptr<LocalStage> compile_local(const Graph& graph) = 0;
};

}  // namespace hunch
