#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/logits.h"
#include "hunch/request.h"
#include "speculate/stand_ins.h"

namespace hunch {

// What a drafter is told about a sequence when its request starts.
struct RequestInfo {
  std::span<const Token> prompt;
  size_t known = 0;                   // leading tokens of the prompt that the drafters saw in an earlier request
  std::span<const Token> restyled;    // the prompt's text with other line ends and indentation, if that differs
  std::span<const Token> prediction;  // text that the reply may resemble
  std::span<const Token> restyled_prediction;
  std::string_view tenant;    // whose text this is
  bool may_add_table = true;  // whether there is memory for a table, should the tenant have none yet
  StandIns stand_ins;
};

// A node of a draft tree, as the text that leads to it: the sequence's context, which ends with the root, and `path`.
struct Query {
  SequenceId sequence;
  std::span<const Token> context;
  std::span<const Token> path;

  size_t size() const { return context.size() + path.size(); }
  Token operator[](size_t index) const {
    return index < context.size() ? context[index] : path[index - context.size()];
  }
};

// A token that a drafter expects after a node.
struct Proposal {
  static constexpr int kEvidenceKinds = 80;

  Token token;
  // A class of the drafter's own choosing, below kEvidenceKinds, such as the length of a match. Calibration learns for
  // each class how far its priors are off.
  int evidence;
  float prior;  // the drafter's own estimate of the acceptance probability, above 0 and below 1
};

// One generated token, with what the drafter had proposed in its place.
struct TokenOutcome {
  Token token;
  std::span<const Proposal> proposed;
};

// A source of draft tokens. Nothing that it does can change the output, so it is exempt from the numerical contract. It
// serves all sequences, from one thread, and treats one that it has not heard of as empty.
//
// A drafter needs only `name` and `propose`; the other calls follow a sequence's life. drafter_roles.h has the further
// interfaces that some drafters implement, and drafters/registry.inc says how to add one.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::string_view name() const = 0;

  // A list for each query, perhaps empty, of the distinct tokens that may follow it. Between two commits, a sequence's
  // context stays the same. A node that it was asked about before a commit may be the parent of one after it.
  virtual std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) = 0;

  // `to` is about to begin, with the first `length` tokens of `from`.
  virtual void fork(SequenceId /*from*/, SequenceId /*to*/, size_t /*length*/) {}
  virtual void begin(SequenceId /*sequence*/, const RequestInfo& /*info*/) {}
  // The target's logits at a verified node, accepted or not.
  virtual void observe(const Query& /*node*/, Scores /*logits*/) {}
  // The sequence's context has grown to `context` by one generated token for each outcome.
  virtual void commit(SequenceId /*sequence*/, std::span<const Token> /*context*/,
                      std::span<const TokenOutcome> /*outcomes*/) {}
  virtual void release(SequenceId /*sequence*/) {}

  // The memory that it holds for these sequences. For all, that includes any table that it has made since it started.
  virtual size_t bytes(Selection /*sequences*/) const { return 0; }
  virtual std::vector<Statistic> statistics() const { return {}; }
};

}  // namespace hunch
