#pragma once

#include <optional>
#include <string>

#include "speculate/drafter.h"

// What only some drafters can do. A drafter derives from the interfaces that apply, and callers find them with
// dynamic_cast.
namespace hunch {

// A neural drafter: each call of `propose` is a forward pass of its own, with a row for each query. It is asked only
// when that is expected to pay, so its KV cache falls behind the context, and it prefills as much as it has time for.
// All others are lookup drafters, which are cheap enough to be asked about every node.
class DrafterWithWeights : public Drafter {
 public:
  static constexpr int kMinPrefill = 12;  // tokens; a shorter context gives useless drafts

  // The time of its pass as a share of the target's, for use until that has been measured.
  virtual double relative_cost() const = 0;
  // How many tokens of the context it has not processed yet.
  virtual int backlog(SequenceId sequence, std::span<const Token> context) const = 0;
  // Gets ready for `propose` by processing at most max(`tokens`, kMinPrefill) tokens. Returns how many.
  virtual int prefill(SequenceId sequence, std::span<const Token> context, int tokens) = 0;
  // False while it lacks an input, such as the taps before the root.
  virtual bool can_answer(SequenceId /*sequence*/, std::span<const Token> /*context*/) const { return true; }
  // The memory that the sequence's next round may take, if it prefills all that it can of so many positions.
  virtual size_t growth(SequenceId /*sequence*/, int /*positions*/) const { return 0; }
};

// A neural drafter whose input is the target's taps: the outputs of chosen layers.
class TapReader {
 public:
  virtual ~TapReader() = default;

  // The target has committed `position`. Earlier ones may never have been shown.
  virtual void observe_taps(SequenceId sequence, int position, std::span<const float> taps) = 0;
};

// A neural drafter whose one pass answers for a whole tree. It can start only at a root without a backlog.
class BlockProposer {
 public:
  virtual ~BlockProposer() = default;

  // How many levels of the tree a block covers.
  virtual int block_depth() const = 0;
  // After this, and until the next commit, `propose` is cheap for any path within the blocks, in any order.
  virtual void draft_blocks(std::span<const Query> roots) = 0;
};

// A neural drafter's answer at one node, before it is cut down to proposals.
struct DraftRow {
  std::vector<float> logits;
  std::vector<Token> tokens;  // one for each logit; empty if they count from 0
  std::optional<float> confidence;
};

// A neural drafter that can be held against its makers' code.
class RowSource {
 public:
  virtual ~RowSource() = default;

  // Where `propose` could be called.
  virtual DraftRow row_after(const Query& query) = 0;
};

// A neural drafter whose KV cache cannot be done without, and is kept on disk beside the target's.
class SavableDrafter {
 public:
  virtual ~SavableDrafter() = default;

  // As SavableStage's, but `save` gives nothing unless it has seen all of the sequence, which must be a fork that is
  // made for saving.
  virtual std::string saved_format() const = 0;
  virtual std::optional<std::string> save(SequenceId sequence, Stretch stretch) = 0;
  virtual void restore(SequenceId sequence, Stretch stretch, std::string_view bytes) = 0;
};

// A neural drafter whose tokens are not the target's, so that a pass also answers for nodes that it was not asked
// about.
class ProposalCache {
 public:
  virtual ~ProposalCache() = default;

  // Its proposals after this node, if it knows enough without a further pass.
  virtual std::optional<std::vector<Proposal>> cached_proposals(const Query& query) = 0;
};

// A drafter that learns a table from users' text, which can be kept in a file.
class DraftTable {
 public:
  virtual ~DraftTable() = default;

  virtual std::vector<int32_t> export_table() const = 0;
  // Throws if the words are invalid.
  virtual void import_table(std::span<const int32_t> words, int vocabulary) = 0;
};

// A drafter with a separate table for each tenant. drafters/per_tenant.h makes one from any DraftTable.
class TenantTables {
 public:
  virtual ~TenantTables() = default;

  // Null if the tenant has no table yet, unless `creates` is set.
  virtual DraftTable* table_of(std::string_view tenant, bool creates) = 0;
  // What Drafter::bytes would grow by if the tenant got a table.
  virtual size_t new_table_bytes(std::string_view tenant) const = 0;
  // Frees one tenant's table, and returns false if there is none. Sequences that were using it go on without.
  virtual bool drop_table(bool only_idle) = 0;
};

}  // namespace hunch
