#pragma once

#include <map>
#include <vector>

#include "graph/mtp_model.h"
#include "speculate/drafter_roles.h"

namespace hunch {

// A model's own multi-token prediction head. Each row pairs a token with the hidden state before it. In the context
// that is the target's true state, and below the root it is the head's own estimate. Only rows with true states stay in
// its KV cache.
class MtpDrafter final : public DrafterWithWeights, public TapReader {
 public:
  // The target's hidden states wait until the drafter is asked. Beyond this many, the oldest are dropped. That does no
  // harm to positions, since RoPE is relative.
  static constexpr int kMaxWaiting = 1024;

  MtpDrafter(MtpStages stages, double relative_cost) : stages_(std::move(stages)), relative_cost_(relative_cost) {}

  std::string_view name() const override { return "mtp"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;
  void fork(SequenceId from, SequenceId to, size_t length) override;
  void release(SequenceId sequence) override;
  size_t bytes(Selection sequences) const override;
  std::vector<Statistic> statistics() const override { return {{"passes", passes_}, {"tokens read", tokens_read_}}; }

  double relative_cost() const override { return relative_cost_; }
  int backlog(SequenceId sequence, std::span<const Token> context) const override;
  // Processes all waiting states, whatever `tokens` allows: without output, a row costs little more than its keys and
  // values.
  int prefill(SequenceId sequence, std::span<const Token> context, int tokens) override;
  void observe_taps(SequenceId sequence, int position, std::span<const float> taps) override;
  bool can_answer(SequenceId sequence, std::span<const Token> context) const override;

 private:
  using Path = std::vector<Token>;

  struct Estimate {
    NodeId id;
    std::vector<float> state;
  };

  struct Sequence {
    int held = 0;   // rows in the cache
    int first = 0;  // the position of the first state that waits
    Rows waiting;
    std::map<Path, Estimate> nodes;  // by path from the root

    int end() const { return first + waiting.count(); }
  };

  // The rows of one pass. Those of a sequence are adjacent.
  struct Batch {
    std::vector<std::vector<Node>> nodes;
    std::vector<Segment> segments;
    Values input;
    std::vector<Estimate*> outputs;
  };

  void add_row(Batch& batch, SequenceId sequence, NodeId parent, Token token, std::span<const float> state);
  void add_waiting(Batch& batch, SequenceId sequence, std::span<const Token> context, int count);
  // Adds the first node on the query's path that has no estimate, unless its parent has none yet.
  void add_next(Batch& batch, const Query& query);
  void run(Batch batch);
  Stage& head_for(std::span<const Query> queries) const;

  MtpStages stages_;
  double relative_cost_;
  std::map<SequenceId, Sequence> sequences_;
  NodeId next_node_ = 0;
  size_t passes_ = 0;
  size_t tokens_read_ = 0;
};

}  // namespace hunch
