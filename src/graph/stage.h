#pragma once

#include <cstdint>
#include <future>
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

struct Node {
  NodeId id;
  NodeId parent;  // the tip, a provisional node, or an earlier node of the segment
  bool wants_output;
};

// New nodes for one sequence. The first `certain` form a chain and are committed in place, as if by `commit`; the
// others must then descend from the last of them.
struct Segment {
  SequenceId sequence;
  std::span<const Node> nodes;
  int certain;
};

struct Rows {
  int width = 0;
  std::vector<float> data;

  int count() const { return width == 0 ? 0 : static_cast<int>(data.size() / width); }
  std::span<const float> row(int index) const { return std::span(data).subspan(size_t{1} * index * width, width); }
  bool operator==(const Rows&) const = default;
};

// What enters or leaves a stage. Rows follow the nodes, segment after segment.
struct Values {
  std::vector<Token> tokens;  // for a graph that embeds
  std::map<std::string, Rows, std::less<>> blocks;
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

struct CacheUse {
  size_t bytes = 0;  // a page that sequences share counts once
  // A sequence grows by whole pages.
  size_t page_bytes = 0;
  int page_positions = 1;
  size_t fresh_pages = 0;  // ever taken from the system, for any sequence; their first touch is slow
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
  // Makes the present length one that `truncate` and `fork` can return to. Full attention can return to any.
  virtual void checkpoint(SequenceId sequence) = 0;
  // Keeps the first `length` committed positions, and no provisional node.
  virtual void truncate(SequenceId sequence, int length) = 0;
  // Makes `to` hold the first `length` committed positions of `from`, sharing their pages.
  virtual void fork(SequenceId from, SequenceId to, int length) = 0;
  virtual void release(SequenceId sequence) = 0;
  // Quick for all sequences. For some, it takes time for each of their pages.
  virtual CacheUse cache_use(Selection sequences = {}) const = 0;
};

}  // namespace hunch
