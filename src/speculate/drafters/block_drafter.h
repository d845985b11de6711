#pragma once

#include <map>
#include <optional>
#include <vector>

#include "graph/block_model.h"
#include "hunch/block_model.h"
#include "speculate/drafter_roles.h"

namespace hunch {

// DFlash, DFlash2 and DSpark: one pass over the last token (the anchor) and some mask tokens gives a distribution for
// each depth of the tree. Its KV cache holds only positions that the target has committed, so it never rolls back.
class BlockDrafter final : public DrafterWithWeights, public TapReader, public BlockProposer, public RowSource {
 public:
  static constexpr size_t kBlocksAPass = 16;

  // For a plain tree it proposes that tree's top-k, with their exact probabilities.
  BlockDrafter(BlockStages stages, double relative_cost, std::optional<PlainTree> plain = {})
      : stages_(std::move(stages)), relative_cost_(relative_cost), plain_(plain) {}

  const BlockLayout& layout() const { return stages_.layout; }

  std::string_view name() const override { return "block"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;
  void fork(SequenceId from, SequenceId to, size_t length) override;
  void release(SequenceId sequence) override;
  size_t bytes(Selection sequences) const override;
  std::vector<Statistic> statistics() const override { return {{"blocks", blocks_}, {"tokens read", tokens_read_}}; }

  double relative_cost() const override { return relative_cost_; }
  int backlog(SequenceId sequence, std::span<const Token> context) const override;
  int prefill(SequenceId /*sequence*/, std::span<const Token> /*context*/, int /*tokens*/) override { return 0; }
  int block_depth() const override { return layout().depth(); }
  void draft_blocks(std::span<const Query> roots) override;
  void observe_taps(SequenceId sequence, int position, std::span<const float> taps) override;
  DraftRow row_after(const Query& query) override;

 private:
  struct Block {
    Rows logits;
    Rows hidden;
    std::map<size_t, std::vector<Proposal>> answers;  // by depth, where the path makes no difference
    std::map<size_t, DraftRow> candidates;            // by depth, for the selector
  };

  // RoPE is relative, so the cache may start at any position of the text.
  struct Sequence {
    int start = 0;
    int held = 0;
    Rows waiting;  // the taps of the positions after the `held` ones, which are not in the KV cache yet
    Block block;

    int end() const { return start + held + waiting.count(); }
  };

  // One sequence's part of a pass: its waiting taps go into the KV cache, and with an anchor, a block follows them.
  struct Task {
    SequenceId sequence;
    std::optional<Token> anchor;
  };

  void run(std::span<const Task> tasks);
  // As `row_after`, but with columns for tokens; see BlockLayout::ids.
  DraftRow columns_after(const Query& query);
  DraftRow select(const Query& query);
  std::vector<Proposal> answer(const Query& query);

  BlockStages stages_;
  double relative_cost_;
  std::optional<PlainTree> plain_;
  std::map<SequenceId, Sequence> sequences_;
  NodeId next_node_ = 0;
  size_t blocks_ = 0;
  size_t tokens_read_ = 0;
};

}  // namespace hunch
