#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hunch/types.h"

namespace hunch {

using SequenceId = int64_t;
// Chosen by the caller: not negative, and unlike the ids of the sequence's provisional nodes and of its tip.
using NodeId = int64_t;
// The end of the committed prefix. The id of the node that was committed last names it too.
inline constexpr NodeId kTip = -1;

// A window is one sequence's segment of one pass through a ring (docs/pipelining.md), and has nothing to do with
// sliding-window attention. Its id grows from pass to pass, so that a range of them can be cancelled. 0 names none.
using WindowId = int64_t;

inline constexpr int kMaxExtendRows = 8192;  // in one call of `extend`

// What is added to a node's position for each axis of a rotary embedding. All are 0 in a text without pictures.
struct Offsets {
  int time = 0;
  int row = 0;
  int column = 0;

  bool operator==(const Offsets&) const = default;
};

struct Node {
  NodeId id;
  NodeId parent;  // the tip, a provisional node, or an earlier node of the segment
  bool wants_output;
  Offsets offsets;
  int ahead = 0;  // so many certain nodes after it belong to its picture, for layers with Reach::sees_picture
};

// New nodes for one sequence. The first `certain` form a chain and are committed in place, as if by `commit`; the
// others must then descend from the last of them.
struct Segment {
  SequenceId sequence;
  std::span<const Node> nodes;
  int certain;
  WindowId window = 0;
  int64_t epoch = 0;         // shared by the windows that follow the same certain token
  std::optional<int> start;  // the position of the first node, for a stage to check against its own count
  bool is_long = false;      // takes LongRoPE's long factors; the same for all that the sequence holds
};

struct Rows {
  int width = 0;
  std::vector<float> data;

  int count() const { return width == 0 ? 0 : static_cast<int>(data.size() / width); }
  std::span<const float> row(int index) const { return std::span(data).subspan(size_t{1} * index * width, width); }
  bool operator==(const Rows&) const = default;
};

// Where a pass through several machines spent its time, in milliseconds. Waiting in queues is left out.
struct Trip {
  double work = 0;     // computing, on all machines together
  double slowest = 0;  // the longest that it kept one machine or one link busy
  double delay = 0;    // on the links
};

// The best of each row of logits that have stayed on a device.
struct Shortlists {
  Rows values;  // in no order
  std::vector<Token> tokens;
  // Copies a whole row from there, until the stage's next pass.
  std::function<std::vector<float>(int row)> fetch;
};

// What enters or leaves a stage. Rows follow the nodes, segment after segment.
struct Values {
  std::vector<Token> tokens;                        // for a graph that embeds
  std::map<std::string, Rows, std::less<>> blocks;  // none in the answer to a cancelled pass
  std::map<int, std::vector<float>> given;          // by row: what op::Embed takes in place of the token's row
  std::optional<Trip> trip;                         // in an answer that came through other machines
  // If not 0, the answer may have so many of each row's best logits in place of their block.
  int shortlist = 0;
  std::optional<Shortlists> shortlists;
};

template <class T>
using Pending = std::future<T>;

template <class T>
Pending<T> ready(T value) {
  std::promise<T> promise;
  promise.set_value(std::move(value));
  return promise.get_future();
}

// Some sequences, or else all.
using Selection = std::optional<std::span<const SequenceId>>;
inline bool selects(Selection selection, SequenceId id) { return !selection || std::ranges::count(*selection, id) > 0; }

struct CacheUse {
  size_t bytes = 0;  // a page that sequences share counts once
  // A sequence grows by whole pages.
  size_t page_bytes = 0;
  int page_positions = 1;
  size_t fresh_pages = 0;  // ever taken from the system, for any sequence; their first touch is slow
  // The most that `bytes` may be, where other machines' memory bounds it.
  size_t limit = std::numeric_limits<size_t>::max();
  // Sliding layers have pages of their own, of which a sequence keeps only so many.
  size_t sliding_page_bytes = 0;
  size_t sliding_pages = 0;
  size_t state_bytes = 0;  // of a sequence's recurrent layers
  // In use, whatever their size.
  size_t pages = 0;
  size_t sequences = 0;

  // The most that a sequence takes beside its growing pages.
  size_t fixed_bytes() const { return sliding_pages * sliding_page_bytes + state_bytes; }
  size_t bytes_for(size_t count) const {
    return count * page_bytes + std::min(count, sliding_pages) * sliding_page_bytes + state_bytes;
  }
};

// A part of a committed prefix, to be saved: a whole page, or the rest up to the tip.
struct Stretch {
  static constexpr int kPage = 64;  // positions

  int first;  // a multiple of kPage
  int end;
  bool is_last = false;  // has the sliding and recurrent layers too, so `end` is the sequence's length
};

// A graph with its cache. For each sequence, the cache is a committed prefix and a provisional tree that hangs from
// its tip. A sequence that was never mentioned is empty. A node's output depends only on the inputs along its path.
//
// Use a stage from one thread at a time. A call with invalid arguments throws and changes nothing.
class Stage {
 public:
  virtual ~Stage() = default;

  // Computes new nodes; a sequence may appear once. A graph without a cache or positions needs no segments.
  virtual Pending<Values> extend(std::span<const Segment> segments, Values input) = 0;
  // Makes the path to `node` permanent. Of the other provisional nodes, only its descendants survive.
  virtual void commit(SequenceId sequence, NodeId node) = 0;
  // Forgets `node` and its descendants.
  virtual void drop(SequenceId sequence, NodeId node) = 0;
  // Keeps the first `length` committed positions, and no provisional node. Unless the graph rewinds, that must be all
  // or none of them, here and in `fork`. So a checkpoint is a fork that was made in time.
  virtual void truncate(SequenceId sequence, int length) = 0;
  // Makes `to` hold the first `length` committed positions of `from`, sharing their pages.
  virtual void fork(SequenceId from, SequenceId to, int length) = 0;
  virtual void release(SequenceId sequence) = 0;
  // Quick for all sequences. For some, it takes time for each of their pages.
  virtual CacheUse cache_use(Selection sequences = {}) const = 0;
  // Of its back end, which it may share with other stages.
  virtual ExpertUse expert_use() const { return {}; }
  // Whether it keeps the numerical contract of docs/exactness.md. Otherwise rounding depends on the whole pass.
  virtual bool is_exact() const { return true; }
};

// A stage whose KV cache can be copied out and back, for the cache on disk.
class SavableStage : public Stage {
 public:
  // Names the layout and the arithmetic of what `save` gives. Empty if this stage cannot save after all.
  virtual std::string saved_format() const = 0;
  virtual std::string save(SequenceId sequence, Stretch stretch) const = 0;
  // Appends a stretch that a stage of the same graph and format saved. The sequence has no provisional nodes, and
  // unless the graph rewinds, it needs all stretches before it is extended. After an error, release it.
  virtual void restore(SequenceId sequence, Stretch stretch, std::string_view bytes) = 0;
};

// Null unless the stage can save its KV cache.
inline SavableStage* as_savable(Stage& stage) {
  auto* savable = dynamic_cast<SavableStage*>(&stage);
  return savable != nullptr && !savable->saved_format().empty() ? savable : nullptr;
}

// A stage that spans machines. Its `extend` returns once this machine has done its part, so several passes can be in
// flight. Calls take effect in order on every machine, and answers come in that order.
class PipelinedStage : public Stage {
 public:
  // How many passes can be computed at once.
  virtual int machines() const = 0;
  // Waits at most this long, and returns whether the answer has come.
  virtual bool await(const Pending<Values>& answer, double milliseconds) {
    return answer.wait_for(std::chrono::duration<double, std::milli>(milliseconds)) == std::future_status::ready;
  }
  // A hint that overtakes queued work: nobody will read these windows' answers, commit their nodes, or keep their
  // positions. A pass with only such windows may be skipped. Its nodes exist all the same, and it is still answered.
  virtual void cancel(SequenceId sequence, WindowId first, WindowId last) = 0;
  // False once a machine is lost or, while the caller `is_idle`, a better plan waits. From a loss on, calls still
  // succeed but answers may never come.
  virtual bool is_healthy(bool is_idle) = 0;
  // One attempt, of bounded length, to become healthy again. The caller has released every sequence and given up every
  // answer. Throws ErrorKind::network, naming the machine, once requests should wait no longer.
  virtual bool recover() = 0;
};

}  // namespace hunch
