#pragma once

#include <map>
#include <vector>

#include "graph/mtp_model.h"
#include "speculate/drafter_roles.h"

namespace hunch {

// A model's own multi-token prediction head, or EAGLE-3. Each row pairs a token with the hidden state before it. In the
// context that is the target's true state, and below the root it is the drafter's own estimate. Only rows with true
// states stay in its KV cache.
class MtpDrafter : public DrafterWithWeights, public TapReader, public RowSource {
 public:
  // The target's taps wait until the drafter is asked. Beyond this many, the oldest are dropped. That does no harm to
  // positions, since RoPE is relative.
  static constexpr int kMaxWaiting = 1024;
  // A drafter that reads everything lets only so many wait, which are enough for an efficient pass of their own.
  static constexpr int kRowsToRead = 32;

  struct Config {
    std::string_view name;
    double relative_cost;
    bool reads_everything = false;  // whether it is asked or not
  };

  MtpDrafter(MtpStages stages, Config config) : stages_(std::move(stages)), config_(config) {}

  std::string_view name() const override { return config_.name; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void begin(SequenceId sequence, const RequestInfo& info) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;
  void fork(SequenceId from, SequenceId to, size_t length) override;
  void release(SequenceId sequence) override;
  size_t bytes(Selection sequences) const override;
  std::vector<Statistic> statistics() const override { return {{"passes", passes_}, {"tokens read", tokens_read_}}; }

  double relative_cost() const override { return config_.relative_cost; }
  int backlog(SequenceId sequence, std::span<const Token> context) const override;
  // Processes all waiting states, whatever `tokens` allows: without output, a row costs little more than its keys and
  // values.
  int prefill(SequenceId sequence, std::span<const Token> context, int tokens) override;
  void observe_taps(SequenceId sequence, int position, std::span<const float> taps) override;
  bool can_answer(SequenceId sequence, std::span<const Token> context) const override;
  DraftRow row_after(const Query& query) override;

 protected:
  using Path = std::vector<Token>;

  struct Estimate {
    NodeId id;
    std::vector<float> state;
    std::vector<float> head_input;
  };

  struct Sequence {
    int held = 0;                    // rows in the cache
    int first = 0;                   // the position of the first taps that wait
    Rows waiting;                    // the last of them are the root's, whose row is provisional like its descendants'
    std::map<Path, Estimate> nodes;  // by path from the root
    std::vector<Token> prompt;       // until the reply begins, if the drafter reads everything

    int end() const { return first + waiting.count(); }
  };

  // The node of the cache that a child of `parent` hangs from.
  virtual NodeId place_below(const Estimate& parent) const { return parent.id; }
  // For each query and its row of `inputs`, logits by row of the output matrix.
  virtual Logits score(std::span<const Query> queries, Values inputs);
  // Gives `to` the rows before position `end`, but of those in the cache only the ones before `cache_end`.
  void fork_rows(SequenceId from, SequenceId to, int end, int cache_end);
  // Commits waiting rows, each with the token of `text` that follows it.
  void read(SequenceId sequence, std::span<const Token> text, int count);

  MtpStages stages_;
  std::map<SequenceId, Sequence> sequences_;

 private:
  // The rows of one pass. Those of a sequence are adjacent.
  struct Batch {
    std::vector<std::vector<Node>> nodes;
    std::vector<Segment> segments;
    Values input;
    std::vector<Estimate*> outputs;
  };

  void add_row(Batch& batch, SequenceId sequence, NodeId parent, Token token, std::span<const float> state);
  // Of these `count` rows, the first `certain` are committed, and wait no longer.
  void add_waiting(Batch& batch, SequenceId sequence, std::span<const Token> text, int count, int certain);
  // Adds the first node on the query's path that has no estimate, unless its parent has none yet.
  void add_next(Batch& batch, const Query& query);
  void run(Batch batch);
  Logits logits_after(std::span<const Query> queries, int shortlist);
  Token token_of(int row) const { return stages_.ids.empty() ? row : stages_.ids[row]; }

  Config config_;
  NodeId next_node_ = 0;
  size_t passes_ = 0;
  size_t tokens_read_ = 0;
};

}  // namespace hunch
