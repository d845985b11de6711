#pragma once

#include "speculate/drafter_roles.h"
#include "speculate/drafters/ngram_table.h"

namespace hunch {

// Drafts from a scored table that all requests share, so it remembers text that the present context lacks. No
// sequence's misses ever reset the table.
class NgramDrafter final : public Drafter, public DraftTable {
 public:
  // Long enough that a hit is rarely chance, short enough to resume soon after an edit.
  static constexpr uint16_t kDefaultContext = 6;

  explicit NgramDrafter(uint16_t n = kDefaultContext, size_t size = NgramTable::kDefaultSize) : table_(n, size) {}

  const NgramTable& table() const { return table_; }
  size_t table_bytes() const { return table_.size_bytes(); }

  std::string_view name() const override { return "ngram"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void begin(SequenceId sequence, const RequestInfo& info) override;
  void commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) override;

  std::vector<Statistic> statistics() const override;
  std::vector<int32_t> export_table() const override { return table_.export_words(); }
  void import_table(std::span<const int32_t> words, int vocabulary) override { table_.import_words(words, vocabulary); }

 private:
  NgramTable table_;
};

}  // namespace hunch
