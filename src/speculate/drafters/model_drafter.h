#pragma once

#include <map>
#include <memory>
#include <vector>

#include "graph/language_model.h"
#include "speculate/drafter_roles.h"

namespace hunch {

// A small model with the target's vocabulary. One pass answers for all the nodes that it is asked about, so a tree
// grows by one level a pass, or by many along another drafter's chain. Its KV cache holds only the part of each context
// that it has had time to prefill.
class ModelDrafter final : public DrafterWithWeights {
 public:
  // The most positions in its KV cache, since more slow each pass more than they improve the drafts. A full cache
  // starts again, at most half full.
  static constexpr int kMaxHeld = 2048;

  struct Config {
    int vocabulary;  // the tokens that both models have
    int context;
    double relative_cost;
  };

  ModelDrafter(LanguageModel model, const Config& config) : model_(std::move(model)), config_(config) {}

  std::string_view name() const override { return "model"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void begin(SequenceId sequence, const RequestInfo& info) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;
  void fork(SequenceId from, SequenceId to, size_t length) override;
  void release(SequenceId sequence) override;
  size_t bytes(Selection sequences) const override { return model_.layers->cache_use(sequences).bytes; }
  size_t growth(SequenceId sequence, int positions) const override;
  std::vector<Statistic> statistics() const override { return {{"passes", passes_}, {"tokens read", tokens_read_}}; }

  double relative_cost() const override { return config_.relative_cost; }
  int backlog(SequenceId sequence, std::span<const Token> context) const override;
  int prefill(SequenceId sequence, std::span<const Token> context, int tokens) override;

  // The pass behind `propose`, with a row for each query.
  Logits logits_after(std::span<const Query> queries);
  // Whether the nodes that it was asked about are still in its cache.
  bool has_tree(SequenceId sequence) const;
  // Keeps what it holds of the context's first `length` tokens.
  void shorten(SequenceId sequence, size_t length);

 private:
  struct Sequence {
    int held = 0;  // positions committed in the cache
    // The last of those are the context's tokens from `run_start` to `end` - 1. Before them, text may be left out.
    int run_start = 0;
    int end = 0;
    std::map<std::vector<Token>, NodeId> nodes;  // by path from the root
  };

  // Appends the context's tokens up to `end` - 1 to a pass, as a chain of certain nodes. Returns their number.
  const StandIns& stand_ins_of(SequenceId sequence) const;
  int add_context(SequenceId id, std::span<const Token> context, int end, std::vector<Node>& nodes,
                  std::vector<Token>& tokens);
  Token known(Token token) const { return token < config_.vocabulary ? token : 0; }

  LanguageModel model_;
  Config config_;
  std::map<SequenceId, Sequence> sequences_;
  std::map<SequenceId, StandIns> stand_ins_;  // which it leaves out, so a Sequence counts only positions of text
  NodeId next_node_ = 0;
  size_t passes_ = 0;
  size_t tokens_read_ = 0;
};

}  // namespace hunch
