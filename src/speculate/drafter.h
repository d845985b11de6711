#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/stage.h"

namespace hunch {

// A node that wants children: the sequence's context, which ends with the root, and then `path`.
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
  static constexpr int kEvidenceKinds = 128;

  Token token;
  // Proposals of one drafter with the same evidence are taken to be right equally often, and that rate is learned.
  int evidence;
  float prior;  // the rate to assume until then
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

  // For each query, the distinct tokens that may follow it.
  virtual std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) = 0;

  // The sequence's context has grown to `context` by prompt tokens, from index `first` on.
  virtual void read_prompt(SequenceId sequence, std::span<const Token> context, size_t first) = 0;
  // The sequence's context has grown to `context` by one generated token for each verdict.
  virtual void commit(SequenceId sequence, std::span<const Token> context, std::span<const Verdict> verdicts) = 0;
  // `to` starts as the first `length` tokens of `from`.
  virtual void fork(SequenceId from, SequenceId to, size_t length) = 0;
  virtual void release(SequenceId sequence) = 0;
};

}  // namespace hunch
