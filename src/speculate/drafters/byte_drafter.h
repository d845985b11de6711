#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/respelling.h"

namespace hunch {

// A draft model with another vocabulary than the target's. It sees the conversation in its own template and its own
// tokens, and proposes the target's tokens that spell the same bytes as its drafts.
class ByteDrafter final : public DrafterWithWeights, public ProposalCache {
 public:
  // The target's context as the draft model is to see it.
  struct Transcript {
    std::vector<Token> tokens;  // the draft model's; at least one
    std::string text;           // that follows them, and that the target continues
  };

  struct Vocabularies {
    TokenTable target;  // whose control tokens have empty pieces
    TokenTable own;
    std::function<Transcript(std::span<const Token> context)> transcribe;
  };

  ByteDrafter(LanguageModel model, const ModelDrafter::Config& config, Vocabularies vocabularies)
      : model_(std::move(model), config), vocabularies_(std::move(vocabularies)) {}

  std::string_view name() const override { return model_.name(); }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;
  void fork(SequenceId from, SequenceId to, size_t length) override;
  void release(SequenceId sequence) override;
  size_t bytes(Selection sequences) const override { return model_.bytes(sequences); }
  size_t growth(SequenceId sequence, int positions) const override { return model_.growth(sequence, positions); }
  std::vector<Statistic> statistics() const override { return model_.statistics(); }

  double relative_cost() const override { return model_.relative_cost(); }
  int backlog(SequenceId sequence, std::span<const Token> context) const override;
  int prefill(SequenceId sequence, std::span<const Token> context, int tokens) override;
  std::optional<std::vector<Proposal>> cached_proposals(const Query& query) override;

 private:
  // The draft model's text is `settled` and then `tail`. Later bytes may change how the tail is tokenized.
  struct Sequence {
    std::vector<Token> settled;  // ends with the tree's root; before the first prefill, the tokens of a forked cache
    std::string tail;
    size_t seen = 0;  // tokens of the target's context; 0 before the first prefill
    TextTree tree;
  };

  Sequence& open(SequenceId sequence, std::span<const Token> context);
  void settle(SequenceId sequence, Sequence& state);
  std::string text_of(const Sequence& state, const Query& query) const;
  Respelling respelling_at(const Query& query) const;
  // Appends the nodes that the next pass should score for this query, parents first.
  void choose_nodes(Sequence& state, const Query& query, std::vector<TextTree::Node*>& nodes) const;

  ModelDrafter model_;
  Vocabularies vocabularies_;
  std::map<SequenceId, Sequence> sequences_;
};

}  // namespace hunch
