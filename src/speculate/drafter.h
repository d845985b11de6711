#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/logits.h"
#include "hunch/request.h"

namespace hunch {

// What is known about a sequence when its request starts.
struct Brief {
  std::span<const Token> prompt;
  size_t known = 0;                   // leading tokens of the prompt that an earlier request of the conversation had
  std::span<const Token> restyled;    // the prompt's text with other line ends and indentation, if that differs
  std::span<const Token> prediction;  // text that the reply may resemble
  std::span<const Token> restyled_prediction;
  std::string_view tenant;    // whose text this is
  bool may_add_table = true;  // for a tenant that has none; otherwise the sequence goes without
};

// A node of a tree: the sequence's context, which ends with the root, and then `path`.
struct Query {
  SequenceId sequence;
  std::span<const Token> context;
  std::span<const Token> path;

  size_t size() const { return context.size() + path.size(); }
  Token operator[](size_t index) const {
    return index < context.size() ? context[index] : path[index - context.size()];
  }
};

struct Proposal {
  static constexpr int kEvidenceKinds = 80;

  Token token;
  // The priors of one drafter's proposals with the same evidence are taken to be off in the same way, which is learned.
  int evidence;
  float prior;  // the drafter's own estimate that the token is right
};

// One generated token, with what the drafter had proposed in its place.
struct Verdict {
  Token token;
  std::span<const Proposal> proposed;
};

// A source of guesses. Nothing that it does can change the output, so it is exempt from the numerical contract. It
// serves all sequences, from one thread. A sequence that it has not heard of is empty.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::string_view name() const = 0;

  // For each query, the distinct tokens that may follow it. Between two commits, a sequence's context stays the
  // same. A node that it was asked about before a commit may be the parent of one after it.
  virtual std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) = 0;

  virtual void begin(SequenceId /*sequence*/, const Brief& /*brief*/) {}
  // The target's logits at a verified node, accepted or not.
  virtual void observe(const Query& /*node*/, Scores /*logits*/) {}
  // The sequence's context has grown to `context` by one generated token for each verdict.
  virtual void commit(SequenceId /*sequence*/, std::span<const Token> /*context*/,
                      std::span<const Verdict> /*verdicts*/) {}
  // `to` is about to begin, with the first `length` tokens of `from`.
  virtual void fork(SequenceId /*from*/, SequenceId /*to*/, size_t /*length*/) {}
  virtual void release(SequenceId /*sequence*/) {}

  // The memory that it holds for these sequences. For all, that includes any table that it has made since it started.
  virtual size_t bytes(Selection /*sequences*/) const { return 0; }
  // What `bytes` would grow by for a table of this tenant's own.
  virtual size_t new_table_bytes(std::string_view /*tenant*/) const { return 0; }
  // Frees one such table, and returns false if there is none. Sequences that were using it go on without.
  virtual bool drop_table(bool /*only_idle*/) { return false; }
  virtual std::vector<Statistic> statistics() const { return {}; }
  // What it has learned of users' text, as words for a file. Importing throws if they are invalid.
  virtual std::vector<int32_t> export_table() const { return {}; }
  virtual void import_table(std::span<const int32_t> /*words*/, int /*vocabulary*/) {}
  // For a drafter with a table for each tenant: the drafter that holds it. Null if there is none yet, unless it
  // `makes`.
  virtual Drafter* table_of(std::string_view /*tenant*/, bool /*makes*/) { return nullptr; }
};

// A drafter that runs a pass of its own for each call of `propose`, with a row for each query. It is asked only when
// that is expected to pay, so it falls behind the context, and reads as much of it as it is given time for.
class CostlyDrafter : public Drafter {
 public:
  static constexpr int kMinReading = 12;  // tokens; fewer give useless guesses

  // Its pass over the target's, until that is measured.
  virtual double relative_cost() const = 0;
  // The tokens of the context that it has not come to yet.
  virtual int backlog(SequenceId sequence, std::span<const Token> context) const = 0;
  // Gets ready for `propose` by reading at most max(`tokens`, kMinReading) tokens. Returns how many it read.
  virtual int read(SequenceId sequence, std::span<const Token> context, int tokens) = 0;

  // For a drafter whose tokens are not the target's, so that a pass also tells of other nodes than those asked about:
  // what it knows of this one without a further pass, if that is enough.
  virtual std::optional<std::vector<Proposal>> recall(const Query& /*query*/) { return std::nullopt; }

  // These two are for a drafter that reads the target's taps.

  // The target has committed `position`. Earlier ones may never have been shown.
  virtual void observe_taps(SequenceId /*sequence*/, int /*position*/, std::span<const float> /*taps*/) {}
  // False while the taps before the root are still on their way.
  virtual bool can_answer(SequenceId /*sequence*/, std::span<const Token> /*context*/) const { return true; }

  // The rest is for a block drafter, whose one pass answers for a whole tree. It can start only at a root without a
  // backlog.

  // How many levels a block covers; 0 for any other drafter.
  virtual int block_depth() const { return 0; }
  // After this, and until the next commit, `propose` is cheap for any path within the blocks, in any order.
  virtual void draft_blocks(std::span<const Query> /*roots*/) {}
};

}  // namespace hunch
