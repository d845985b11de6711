#pragma once

#include <array>

#include "base/buffer.h"
#include "speculate/drafter_roles.h"
#include "speculate/drafters/distribution.h"

namespace hunch {

// Token recycling: remembers what the target thought likely after each pair of tokens and each single token, from every
// row that it verified, rejected ones too. It can draft text that never appeared in the context. Its size is fixed.
class RecycleDrafter final : public Drafter, public DraftTable {
 public:
  size_t table_bytes() const { return slots_.size(); }

  std::string_view name() const override { return "recycle"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override;
  void observe(const Query& node, Scores logits) override;

  std::vector<Statistic> statistics() const override { return {{"entries", used_}}; }
  std::vector<int32_t> export_table() const override;
  void import_table(std::span<const int32_t> words, int vocabulary) override;

 private:
  static constexpr int kKept = 8;
  static constexpr size_t kSlots = 1 << 17;  // 10 MB when full; a new key replaces the one in its slot

  struct Key {
    Token before;  // -1 for a single token
    Token last;
    bool operator==(const Key&) const = default;
  };

  struct Entry {
    Key key;
    int32_t rows;  // that it has seen; 0 for an empty slot
    std::array<Likely, kKept> next;

    std::span<const Likely> list() const { return next; }
  };

  static std::array<Key, 2> keys_of(const Query& query);
  Entry& slot(Key key) const;
  const Entry* find(Key key) const;

  Buffer slots_{kSlots * sizeof(Entry), Buffer::Use::sparse};
  size_t used_ = 0;
};

}  // namespace hunch
